"""Values written almost as JSON: Python's literals, and Gemma's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .peg import (
    Ahead,
    Chars,
    Choice,
    Commit,
    Json,
    Narrowed,
    Pattern,
    Quoted,
    Repeat,
    Rule,
    Seq,
    Tag,
    Until,
    optional,
)
from .peg.patterns import Guarded
from .peg.terminals import BLANKS
from .schemas import Schema, alternatives, any_of, members, plain, standalone
from .tools import Tool

SPACE = Narrowed(BLANKS, optional(" "))
NO_SPACE = Narrowed(BLANKS, "")
COMMA = Seq(NO_SPACE, ",", SPACE)
_COLON = Seq(NO_SPACE, ":", SPACE)
_WORDS = {"boolean": Choice("true", "false", "True", "False"), "null": Choice("null", "None")}
_STRING_LIMITS = {"pattern", "format", "minLength", "maxLength"}


@dataclass(frozen=True)
class Notation:
    any_string: Pattern
    string: Callable[[str], Pattern]
    any_key: Pattern
    key: Callable[[str], Pattern]
    reads_json_strings: bool = False
    order: Callable[[str], str] | None = None

    @cached_property
    def any_value(self) -> Pattern:
        return Rule(self._any_value)

    def _any_value(self) -> Pattern:
        word = Narrowed(Tag("word", Chars(r"\w.+\-")), Choice(Json({"type": "number"}), *_WORDS.values()))
        return Choice(
            _bracketed("object", "{}", _commas(Seq(self.any_key, _COLON, self.any_value))),
            _bracketed("array", "[]", _commas(self.any_value)),
            self.any_string,
            word,
        )

    def values(self, root: Schema) -> Callable[[Any], Pattern]:
        """From a part of `root` to the pattern of its values."""
        rules: dict[int, tuple[Any, Pattern]] = {}

        def value(schema: Any) -> Pattern:
            if id(schema) not in rules:
                strict = Rule(lambda: Choice(*map(of_one_type, alternatives(schema, root))))
                rules[id(schema)] = (
                    schema,
                    Narrowed(Guarded(self.any_value, Rule(lambda: counted(schema))), strict),
                )
            return rules[id(schema)][1]

        def counted(schema: Any) -> Pattern:
            """Any value, read so that the guard can count the keys of its objects."""
            options, found = list(alternatives(schema, root)), []
            if any(each["type"] == "object" for each in options):
                found.append(_bracketed("object", "{}", members_of(schema)))
            arrays = [each for each in options if each["type"] == "array"]
            items = any_of([True if "prefixItems" in each else each.get("items", True) for each in arrays])
            if items is not False:
                found.append(_bracketed("array", "[]", _commas(value(items))))
            return Choice(*found, self.any_value)

        def members_of(schema: Any) -> Pattern:
            def member(key: str, part: Any) -> Pattern:
                written = self.key(key)
                return Seq(
                    Ahead(Seq(written, NO_SPACE, ":")), Narrowed(self.any_key, written), _COLON, value(part)
                )

            def other(part: Any) -> Pattern:
                return Seq(self.any_key, _COLON, value(part))

            return members(schema, root, member, other, separator=COMMA, order=self.order)

        def of_one_type(schema: Schema) -> Pattern:
            kind = schema["type"]
            if "const" in schema:
                return self._constant(schema["const"])
            if kind == "object":
                return Seq("{", members_of(schema), "}")
            if kind == "array":
                return Seq("[", _items(schema, value), "]")
            if kind == "string" and not (self.reads_json_strings and _STRING_LIMITS & schema.keys()):
                return self.any_string
            return _WORDS.get(kind) or Json(standalone(schema, root))

        return value

    def _constant(self, value: Any) -> Pattern:
        if isinstance(value, str):
            return self.string(value)
        if isinstance(value, Mapping | list):
            return self.any_value
        if value is None:
            return _WORDS["null"]
        return Choice(str(value), str(value).lower())


def _bracketed(tag: str, brackets: str, inner: Pattern) -> Pattern:
    return Tag(tag, brackets[0], Commit(), NO_SPACE, inner, NO_SPACE, brackets[1])


def _commas(item: Pattern) -> Pattern:
    return optional(item, Repeat(Seq(COMMA, item)))


def _items(schema: Schema, value: Callable[[Any], Pattern]) -> Pattern:
    least, most = int(schema.get("minItems", 0)), schema.get("maxItems")
    leading = schema.get("prefixItems", schema.get("items"))
    if most == 0:
        return Seq()
    if isinstance(leading, list) and least == most == len(leading):
        return Seq(*[part for each in leading for part in (COMMA, value(each))][1:])
    item = value(True if isinstance(leading, list) else schema.get("items", True))
    some = Seq(item, Repeat(Seq(COMMA, item), max(least - 1, 0), None if most is None else int(most) - 1))
    return some if least else optional(some)


def _python_string(quote: str) -> Pattern:
    proper = Tag("quoted", Quoted(quote))
    # Some templates put quotes around a string without escaping those inside it.
    unescaped = Seq(quote, Until(quote, tag="string", followed_by=",)]}"))
    return Narrowed(Choice(Seq(proper, Ahead(Seq(BLANKS, Chars(r"^\w", 1, 1)))), unescaped), proper)


def _python_spellings(text: str) -> Pattern:
    escaped = text.replace("\\", "\\\\").replace("\n", "\\n")
    return Choice(*(quote + escaped.replace(quote, f"\\{quote}") + quote for quote in "\"'"))


PYTHON = Notation(
    any_string=Choice(_python_string('"'), _python_string("'")),
    string=_python_spellings,
    any_key=Choice(*(Tag("key", Tag("quoted", Quoted(quote))) for quote in "\"'")),
    key=_python_spellings,
    reads_json_strings=True,
)

_GEMMA_QUOTE = '<|"|>'
GEMMA = Notation(
    any_string=Seq(_GEMMA_QUOTE, Commit(), Until(_GEMMA_QUOTE, tag="string")),
    string=lambda text: Seq(_GEMMA_QUOTE + text + _GEMMA_QUOTE),
    any_key=Tag("key", Chars("^:{},<")),
    key=Seq,
    order=str.lower,
)


def keyword_arguments(notation: Notation, signs: str, tool: Tool) -> Pattern:
    """Bare names with values, between commas. `signs` is the brackets around an equals sign, as in `(=)`."""
    (opening, equals, closing), schema = tuple(signs), plain(tool.parameters)
    value = notation.values(schema)
    sign = Seq(NO_SPACE, equals, Commit(), SPACE)
    any_key = Tag("key", Chars(r"^=:(){}\[\],<\n"))
    inner = members(
        schema,
        schema,
        lambda key, part: Seq(Tag("key", key), sign, value(part)),
        lambda part: Seq(any_key, sign, value(part)),
        separator=COMMA,
        order=notation.order,
    )
    return Seq(opening, Tag("object", Commit(), NO_SPACE, inner, NO_SPACE), closing)
