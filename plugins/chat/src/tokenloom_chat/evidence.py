"""Whether a model reasons: from its template, and where that is silent, from the model itself."""

import math
from weakref import WeakKeyDictionary

import tokenloom

from .habits import THOUGHT, THOUGHTFUL, USER
from .jinja import TemplateError
from .template import ChatTemplate, template_of

_QUESTION = {"role": "user", "content": "Is 391 a prime number?"}
_LEAST_CHANCE = 0.01

_known: WeakKeyDictionary[tokenloom.Model, WeakKeyDictionary[ChatTemplate, tuple[bool, str]]] = (
    WeakKeyDictionary()
)


def reasoning_evidence(model: tokenloom.Model) -> tuple[bool, str]:
    """Whether the model reasons, and a sentence that says why. It may generate two tokens, once.

    It does if its template has a place for thoughts. If only its vocabulary has the markers, it is asked a
    test question, and counts if it begins the start marker with a probability of 1% or more.

    For other models `chat` applies a grammar from the first token. Thoughts stay possible if the request
    asks for them, sets a reasoning option or has the start marker in its prompt.
    """
    return evidence(model, template_of(model))


def evidence(model: tokenloom.Model, template: ChatTemplate) -> tuple[bool, str]:
    known = _known.setdefault(model, WeakKeyDictionary())
    if template not in known:
        known[template] = _examine(model, template)
    return known[template]


def _examine(model: tokenloom.Model, template: ChatTemplate) -> tuple[bool, str]:
    if template.format.reasoning is None:
        return False, "Neither its template nor its vocabulary has markers for thoughts."
    start, end = (marker.strip() for marker in template.format.reasoning)
    source = template.source
    if start in source or end in source or THOUGHT in template.after_question([USER, THOUGHTFUL]):
        return True, f"Its template has a place for thoughts, between {start} and {end}."
    try:
        chance = _chance_of_opening(model, template.apply([_QUESTION]).tokens, start)
    except (TemplateError, tokenloom.OptionError) as error:
        return True, f"It may write {start}, and a test question could not be asked: {error}"
    if chance < _LEAST_CHANCE:
        return False, f"Its template shows no thoughts, and it did not open {start} on a test question."
    return True, f"It opens {start} on a test question, with a probability of {chance:.0%}."


def _chance_of_opening(model: tokenloom.Model, prompt: list[int], start: str) -> float:
    # The second token counts if the first is blank.
    events = model.generate(prompt, samplers="greedy", max_tokens=2, logprobs=8).events or []
    top = next((event.top for event in events if model.vocab.pieces[event.token].strip()), None)
    return sum(
        math.exp(each.logprob)
        for each in top or ()
        if (text := each.text.lstrip()) and (start.startswith(text) or text.startswith(start))
    )
