"""Where a template's text comes from: the model, a file, or the request."""

import logging
import re
from collections.abc import Mapping
from functools import lru_cache

import tokenloom
from tokenloom.cli.arguments import read_text

from .jinja import TemplateError, line_with_unseen_blanks
from .options import TemplateOptions

CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_KEY = "tokenizer.chat_template"
_TAG = re.compile(r"\{[{%]")
_BLANKS_AFTER_LAST_BLOCK = re.compile(r"(?<=[%#]\})\s++\Z")
_log = logging.getLogger("tokenloom.chat")


def source_of(options: TemplateOptions, metadata: Mapping[str, str], *, for_tools: bool) -> str:
    """The template that the options choose, of those in a model's metadata or from elsewhere."""
    named = {
        key[len(_KEY) + 1 :] or "default": text
        for key, text in metadata.items()
        if f"{key}.".startswith(f"{_KEY}.")
    }
    given, file = options.chat_template, options.chat_template_file
    if given is not None and file is not None:
        raise tokenloom.OptionError("give chat_template or chat_template_file, not both")
    if file is not None:
        return _of_file(str(file), read_text(str(file)))
    if given is None:
        preferred = ("tool_use", "default") if for_tools else ("default",)
        return next((named[name] for name in preferred if named.get(name, "").strip()), CHATML)
    known = {"chatml": CHATML, **named}
    if given not in known and not _TAG.search(given):
        raise tokenloom.OptionError(tokenloom.kit.unknown_name("chat template", given, known))
    return known.get(given, given)


@lru_cache(4)
def _of_file(path: str, text: str) -> str:
    """Cached so that a conversation warns once."""
    if not _TAG.search(text):
        raise TemplateError(f"{path} holds no Jinja")
    source = _BLANKS_AFTER_LAST_BLOCK.sub("", text)
    # They cannot be dropped: some models were trained on a template that has them.
    if line := line_with_unseen_blanks(source):
        _log.warning("warning: %s, line %d: trailing blanks or blank lines go into the prompt", path, line)
    return source
