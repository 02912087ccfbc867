from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

import tokenloom

from .auto import Auto
from .draft_model import DraftModel


def _as_text(given: Any) -> Any:
    """OpenAI's form is an object whose `content` is text, or text parts."""
    content = given.get("content") if isinstance(given, Mapping) else given
    if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
        texts = [part.get("text") for part in content]
        content = "".join(texts) if all(isinstance(text, str) for text in texts) else None
    if content is None and given is not None:
        raise ValueError("expected text, or an object with content")
    return content


class SpeculationOptions(tokenloom.RequestOptions):
    draft_model: Any = tokenloom.option(
        None,
        "a smaller model to draft with",
        flags=["-md", "--model-draft", "--spec-draft-model"],
        local=True,
        serves="drafter",
    )
    prediction: Annotated[str | None, BeforeValidator(_as_text)] = tokenloom.option(
        None, "text that the output is expected to be like, to draft from", serves="drafter"
    )

    def configure(self, plan: tokenloom.Plan) -> None:
        if self.draft_model is not None:
            if plan.options.drafter != "auto":
                raise tokenloom.OptionError("give draft_model or drafter, not both")
            plan.drafter = DraftModel(model=self.draft_model)
        if self.prediction and isinstance(plan.drafter, Auto):
            plan.drafter = Auto(max=plan.drafter.max, prediction=self.prediction)
        elif self.prediction:
            plan.finishers.append(_noted_as_unused)


def _noted_as_unused(result: tokenloom.Result) -> tokenloom.Result:
    note = {"prediction": "not used: only the drafter auto reads it"}
    return result.model_copy(update={"notes": {**result.notes, **note}})
