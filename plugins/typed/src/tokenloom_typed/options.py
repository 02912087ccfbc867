from functools import partial
from typing import ClassVar

import tokenloom
from tokenloom_json_schema import SchemaGrammar

from .confidence import with_confidence
from .loops import EndLoops
from .meaning.amounts import PlainAmounts, has_decimal
from .meaning.stage import KeepMeaning


class TypedOptions(tokenloom.RequestOptions):
    order: ClassVar[int] = 10

    confidence: bool = tokenloom.option(
        False, "put the model's probability for each JSON value in the result's notes, under confidence"
    )
    confidence_threshold: float = tokenloom.option(
        0.1, "a field whose confidence is lower is doubtful, and logged; turns confidence on", ge=0, le=1
    )
    end_loops: bool | None = tokenloom.option(
        None, "end JSON strings that repeat themselves and endless numbers (on for schemas and types)"
    )

    def configure(self, plan: tokenloom.Plan) -> None:
        wants_confidence = self.confidence or "confidence_threshold" in self.model_fields_set
        is_json = plan.grammar is not None and plan.grammar.parse is not None
        if (wants_confidence or self.end_loops) and not is_json:
            raise tokenloom.OptionError(
                "confidence and end_loops need a JSON Schema or a type as the grammar"
            )
        if wants_confidence:
            plan.options = plan.options.model_copy(update={"logprobs": plan.options.logprobs or 0})
            plan.finishers.append(partial(_scored, plan.wrappers, self.confidence_threshold))
        is_data = bool(plan.call_schemas) or is_json
        # A search that goes by the tokens' probabilities would be misled by those that are put in.
        if is_data and not (plan.search and plan.search.scores):
            plan.samplers.insert(0, KeepMeaning())
            own = [plan.grammar.schema] if isinstance(plan.grammar, SchemaGrammar) else []
            if any(map(has_decimal, [*own, *plan.call_schemas])):
                plan.samplers.insert(0, PlainAmounts())
        if any(isinstance(stage, EndLoops) for stage in plan.samplers):
            if self.end_loops is not None:
                raise tokenloom.OptionError("end_loops is given in samplers too")
            return
        if is_json if self.end_loops is None else self.end_loops:
            plan.samplers.insert(0, EndLoops())
        elif self.end_loops is None and is_data:
            plan.samplers.insert(0, EndLoops(strings=False))


def _scored(
    wrappers: list[tokenloom.Wrapper], threshold: float, result: tokenloom.Result
) -> tokenloom.Result:
    """Free text before a trigger may look like JSON, and is no value."""
    if any(wrapper.layer == tokenloom.Phase.TRIGGER for wrapper in wrappers):
        return result.model_copy(update={"notes": {**result.notes, "confidence": {}}})
    return with_confidence(result, threshold)
