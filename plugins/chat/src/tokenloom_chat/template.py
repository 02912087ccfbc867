import json
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

import jinja2
import tokenloom
from jinja2.sandbox import SandboxedEnvironment

CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class TemplateError(tokenloom.Error):
    """A chat template is malformed, or refuses the conversation."""


def render(source: str, **variables: Any) -> str:
    try:
        return _compile(source).render(**variables)
    except jinja2.TemplateSyntaxError as error:
        raise TemplateError(
            f"the chat template is malformed at line {error.lineno}: {error.message}"
        ) from error
    except Exception as error:
        raise TemplateError(f"the chat template failed: {error}") from error


@lru_cache(16)
def _compile(source: str) -> jinja2.Template:
    environment = SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **style: json.dumps(
        value, **{"ensure_ascii": False, **style}
    )
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(source)


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
