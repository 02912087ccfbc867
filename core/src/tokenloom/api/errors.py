import difflib
from collections.abc import Iterable
from typing import Any

from ..foreign_names import ADVICE


class Error(Exception):
    """The base of every error that tokenloom raises."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling would otherwise call `__init__` with the finished message, and without the fields.
        return type(self).__new__, (type(self), *self.args), vars(self)


class OptionError(Error):
    """An option, a prompt or a token id is unknown or out of range. `option` names the keyword, if known."""

    def __init__(self, *reason: object, option: str | None = None) -> None:
        super().__init__(*reason)
        self.reason, self.option = str(self), option
        if option is not None:
            self.args = (f"{option}: {self.reason}",)


class PromptTooLongError(OptionError):
    """A prompt leaves no room in the model's context."""


class ModelError(Error):
    """A model cannot be found, loaded or run, or is closed."""


class PluginError(Error):
    """A plugin is missing, broken, or claims another's name."""


class GenerationError(Error):
    """One request could not go on. The model and its other requests are unharmed."""


class GrammarError(Error):
    """A grammar is wrong, at `line` and `column` (from 1) or at the JSON `pointer`.

    `unsatisfiable` means that it is well formed and matches no text.
    """

    def __init__(
        self,
        reason: str,
        *,
        line: int | None = None,
        column: int | None = None,
        pointer: str | None = None,
        unsatisfiable: bool = False,
    ) -> None:
        self.unsatisfiable = unsatisfiable
        self.reason, self.line, self.column, self.pointer = reason, line, column, pointer
        if line is not None:
            reason = f"line {line}, column {column}: {reason}"
        elif pointer is not None:
            reason = f"at {pointer or 'the schema root'}: {reason}"
        super().__init__(reason)

    @classmethod
    def at_offset(cls, reason: str, text: str, offset: int) -> "GrammarError":
        """An error with the line and column of `text[offset]`."""
        line, column = line_and_column(text, offset)
        return cls(reason, line=line, column=column)


class InvalidValueError(Error):
    """The output `text` fits the grammar, but the requested type refuses it at the JSON `pointer`."""

    def __init__(self, reason: str, *, text: str, pointer: str) -> None:
        self.reason, self.text, self.pointer = reason, text, pointer
        super().__init__(f"the output is not a valid value at {pointer or 'its root'}: {reason}")


def line_and_column(text: str, offset: int) -> tuple[int, int]:
    return text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)


def json_pointer(path: Iterable[str | int]) -> str:
    """A path of keys and indices as RFC 6901 writes it, such as `/items/0/price`."""
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that is not among `known`."""
    if kind == "option" and name in ADVICE:
        return f"unknown option {name!r}: {ADVICE[name]}"
    choices = sorted(known)
    nearest = difflib.get_close_matches(name[:100], choices, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return f"unknown {kind} {name[:100]!r}{hint}; available: {', '.join(choices) or 'none'}"


def as_error(error: BaseException) -> Error:
    """Makes what a plugin raised one request's `Error`."""
    if isinstance(error, Error):
        return error
    wrapped = GenerationError(f"{type(error).__name__}: {error}")
    wrapped.__cause__ = error
    return wrapped
