from typing import ClassVar

import tokenloom


class ClosingOptions(tokenloom.RequestOptions):
    order: ClassVar[int] = 110
    """After whatever adds a stage for thoughts."""

    close_json: bool = tokenloom.option(
        False,
        "as max_tokens nears, steer JSON to a short valid ending; thoughts end in time for the shortest "
        "value, unless reasoning_reserve is set",
    )

    def configure(self, plan: tokenloom.Plan) -> None:
        if not self.close_json:
            return
        from .closing import Closing, reserve_shortest_value
        from .transform import SchemaGrammar

        if not isinstance(plan.grammar, SchemaGrammar):
            raise tokenloom.OptionError("close_json needs a JSON Schema or a type as the grammar")
        plan.samplers.append(Closing(rewriting=plan.grammar.rewriting))
        reserve_shortest_value(plan, plan.grammar)
