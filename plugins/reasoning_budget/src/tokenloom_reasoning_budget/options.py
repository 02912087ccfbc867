from typing import Any, Literal

import tokenloom
from tokenloom import option

from .stage import ReasoningBudget

_FIELDS = {
    "reasoning_budget": "budget",
    "reasoning_start": "start_marker",
    "reasoning_end": "end_marker",
    "reasoning_budget_message": "message",
    "reasoning_forced": "forced",
    "reasoning_total": "total",
    "reasoning_grace": "grace",
    "reasoning_max_repeats": "max_repeats",
    "reasoning_reserve": "reserve",
    "reasoning_prefilled": "prefilled",
    "reasoning_opens": "opens",
    "reasoning_end_on_new_line": "end_on_new_line",
}


class ReasoningOptions(tokenloom.RequestOptions):
    """Each option fills in the chain's reasoning stage, and adds the stage if the chain lacks it."""

    reasoning_budget: int | None = option(None, "tokens for each block of thoughts; -1 is unlimited (-1)")
    reasoning_start: Any = option(None, "the marker that opens thoughts (<think>)")
    reasoning_end: Any = option(None, "the marker that closes thoughts (</think>)")
    reasoning_budget_message: Any = option(None, "text written before a forced end")
    reasoning_forced: Any = option(None, "the forced end, if it is more than the end marker")
    reasoning_total: int | None = option(None, "tokens for all blocks together; -1 is unlimited (-1)")
    reasoning_grace: int | None = option(None, "tokens past the budget to finish a sentence (0)")
    reasoning_max_repeats: int | None = option(None, "end thoughts that repeat this often; 0 is off (0)")
    reasoning_reserve: int | None = option(
        None, "tokens of the limit kept for the answer; 0 is off (a quarter, at most 512)"
    )
    reasoning_prefilled: bool | None = option(
        None, "whether the prompt ends inside thoughts (read from the prompt)"
    )
    reasoning_opens: Literal["anywhere", "first", "never"] | None = option(
        None, "where thoughts may open: anywhere, first (before the answer) or never (anywhere)"
    )
    reasoning_end_on_new_line: bool | None = option(
        None, "write a line break before a forced end marker (no; in chat, as the template does)"
    )

    def configure(self, plan: tokenloom.Plan) -> None:
        if len(plan.fill(ReasoningBudget, self, _FIELDS)) > 1:
            raise tokenloom.OptionError("the chain holds reasoning_budget twice")
