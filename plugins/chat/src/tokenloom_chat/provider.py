import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import tokenloom
from pydantic import BaseModel

from .template import CHATML, render


class Reply(BaseModel):
    content: str
    value: Any
    complete: bool
    finish_reason: str
    stats: tokenloom.Stats


class Chat:
    """Renders the model's template, or ChatML if it has none."""

    def chat(self, model: tokenloom.Model, messages: Sequence[Any], **options: Any) -> Reply:
        result = model.generate(self.prompt(model, messages), **options)
        return Reply(content=result.text, **dict(result))

    def prompt(self, model: tokenloom.Model, messages: Sequence[Any], **options: Any) -> list[int]:
        if options:
            raise tokenloom.OptionError(tokenloom.unknown_name("option", next(iter(options)), []))
        vocab = model.vocab
        # A control token's name in a message is hidden from the tokenizer behind a random marker.
        marker = f"\ue000{secrets.token_hex(8)}"
        hidden: list[str] = []

        def hide(match: re.Match[str]) -> str:
            hidden.append(match[0])
            return f"{marker}{len(hidden) - 1}\ue000"

        controls = vocab.memo(Chat, lambda: _control_names(vocab))
        text = render(
            model.chat_templates.get("default", CHATML),
            messages=[
                {**turn, "content": controls.sub(hide, turn["content"])} for turn in _checked(messages)
            ],
            add_generation_prompt=True,
            bos_token="" if vocab.bos is None else vocab.pieces[vocab.bos].decode(),
            eos_token="" if vocab.eos is None else vocab.pieces[vocab.eos].decode(),
        )
        first, *rest = re.split(f"{marker}(\\d+)\ue000", text)
        tokens = vocab.tokenize(first, prompt=True, special=True)
        for index, following in zip(rest[::2], rest[1::2], strict=True):
            tokens += vocab.tokenize(hidden[int(index)]) + vocab.tokenize(following, special=True)
        if vocab.add_bos and vocab.bos is not None and tokens[:1] != [vocab.bos]:
            tokens.insert(0, vocab.bos)
        return tokens


def _control_names(vocab: tokenloom.Vocab) -> re.Pattern[str]:
    names = {vocab.pieces[token].decode(errors="replace") for token in vocab.control_tokens} - {""}
    return re.compile("|".join(map(re.escape, names)) or "(?!)")


def _checked(messages: Sequence[Any]) -> Sequence[Mapping[str, Any]]:
    if not isinstance(messages, list | tuple) or not messages:
        raise tokenloom.OptionError("messages: expected a list of dicts with role and content")
    for index, turn in enumerate(messages):
        if not isinstance(turn, Mapping) or not re.fullmatch(r"\w+", str(turn.get("role", ""))):
            raise tokenloom.OptionError(f"messages[{index}] needs a role, which is one word")
        if not isinstance(turn.get("content"), str):
            raise tokenloom.OptionError(
                f"messages[{index}]: content must be text; images and audio are not supported"
            )
    return messages
