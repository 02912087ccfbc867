"""A Python type as a JSON Schema that is tighter than pydantic's own: what fits it also validates."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

import tokenloom

from . import patterns
from .dict_keys import Schema, key_pattern, listed_keys

_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_USUAL_URL_LIMIT = 2083
# pydantic checks these in code of its own, and its schema says only "a string".
_UNCONSTRAINED_FORMATS = {
    "base64", "base64url", "color", "directory-path", "file-path", "ipv4interface", "ipv4network",
    "ipv6interface", "ipv6network", "ipvanyinterface", "ipvanynetwork", "name-email", "regex", "zoneinfo",
}  # fmt: skip


def schema_of(python_type: Any) -> Schema:
    """The JSON Schema that a type is generated under. It is stricter than pydantic's own.

    An object has every key, and no others unless its class allows extra ones. To let the model leave keys
    out, generate under `Class.model_json_schema()`. Discriminated unions, aliases, and the bounds and
    patterns of a `Field` are as pydantic reads them.

    | Type | Written as |
    |---|---|
    | `Decimal` | A string within `max_digits` and `decimal_places` |
    | `Decimal` with `multiple_of`, or bounds other than `ge=0` | A number |
    | `date` | A day of the real calendar, within any bounds |
    | `datetime`, `time` | ISO 8601, with a zone if aware and without if naive |
    | `datetime` with bounds | Two days inside them, so that no zone can take it outside |
    | `timedelta` | Days, hours, minutes and seconds, as `P1DT2H` |
    | URLs | An allowed scheme, an ASCII host, and an optional port and path, within any `max_length` |
    | `UUID` | The usual hex form, of the required version if there is one |
    | `dict[K, V]` | An object whose keys are integers, enums, booleans, or any of the strings above |

    Raises `GrammarError` for a type that no grammar can enforce, such as base64, `Json`, an IP network, dict
    keys of type `float` or `Literal[1, 2]`, bounds on a `time`, or an alias that is only a path.
    """
    try:
        return TypeAdapter(python_type).json_schema(schema_generator=_Generator)
    except (PydanticUserError, _Unconstrained) as error:
        reason = getattr(error, "message", error)
        name = getattr(python_type, "__name__", python_type)
        problem = "cannot be constrained" if isinstance(error, _Unconstrained) else "has no JSON Schema"
        raise tokenloom.GrammarError(f"{name} {problem}: {reason}", pointer="") from None


class _Unconstrained(Exception):
    pass


def _text(pattern: str, *more: str) -> Schema:
    also = {"allOf": [{"pattern": each} for each in more]} if more else {}
    return {"type": "string", "pattern": f"^{pattern}$", **also}


class _Generator(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> Schema:
        made = super().generate_inner(schema)
        if (name := made.get("format")) in _UNCONSTRAINED_FORMATS or "contentMediaType" in made:
            raise _Unconstrained(
                f"no grammar is known for {name or 'embedded JSON'}; use str and a validator"
            )
        if name in ("ipv4", "ipvanyaddress"):
            return _text(patterns.IPV4)
        if name in ("binary", "password", "path"):
            del made["format"]
        return made

    def field_is_required(self, field: Any, total: bool) -> bool:
        """A small model leaves out most keys that it may."""
        return True

    def field_is_present(self, field: Any) -> bool:
        if isinstance(alias := field.get("validation_alias"), list) and not _has_plain_choice(alias):
            raise _Unconstrained(f"the alias {alias} is a path, not a key")
        return field.get("init", True) and super().field_is_present(field)

    def model_schema(self, schema: Any) -> Schema:
        return _closed(super().model_schema(schema))

    def dataclass_schema(self, schema: Any) -> Schema:
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> Schema:
        return _closed(super().typed_dict_schema(schema))

    def tagged_union_schema(self, schema: Any) -> Schema:
        """With each tag written, the branches exclude one another without `oneOf`."""
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def date_schema(self, schema: Any) -> Schema:
        return _text(patterns.DATE, *_date_bounds(schema, margin=0))

    def datetime_schema(self, schema: Any) -> Schema:
        if isinstance(zone := schema.get("tz_constraint"), int):
            raise _Unconstrained("a datetime with a fixed offset")
        # Days near a bound are left out, as the time and zone would decide there.
        return _text(f"{patterns.DATE}[T ]{patterns.time(zone)}", *_date_bounds(schema, margin=2))

    def time_schema(self, schema: Any) -> Schema:
        _refuse_bounds(schema)
        return _text(patterns.time(schema.get("tz_constraint")))

    def timedelta_schema(self, schema: Any) -> Schema:
        _refuse_bounds(schema)
        return _text(patterns.DURATION)

    def uuid_schema(self, schema: Any) -> Schema:
        return _text(patterns.uuid(schema.get("version")))

    def url_schema(self, schema: Any) -> Schema:
        if "file" in (schemes := schema.get("allowed_schemes") or ()):
            return _text("file:///[A-Za-z0-9._/-]*")
        # HttpUrl's own limit is never reached, and a length beside a pattern makes the grammar large.
        limit = schema.get("max_length") or _USUAL_URL_LIMIT
        return _text(patterns.url(schemes)) | ({"maxLength": limit} if limit < _USUAL_URL_LIMIT else {})

    def multi_host_url_schema(self, schema: Any) -> Schema:
        raise _Unconstrained("no grammar is known for a URL with several hosts")

    def fraction_schema(self, schema: Any) -> Schema:
        _refuse_bounds(schema)
        return _text("-?[0-9]{1,18}(?:/[1-9][0-9]{0,17})?")

    def complex_schema(self, schema: Any) -> Schema:
        number = patterns.decimal(None, None, signed=False)
        return _text(f"-?{number}[+-]{number}j")

    def decimal_schema(self, schema: Any) -> Schema:
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        if digits is not None and places is not None:
            places = min(places, digits)
        given = {name: Decimal(str(schema[key])) for key, name in _BOUNDS.items() if key in schema}
        bounds = {name: bound for name, bound in given.items() if bound.is_finite()}
        if bounds in ({}, {"minimum": 0}) and "multiple_of" not in schema:
            return _text(patterns.decimal(digits, places, signed=not bounds))
        # Only a number can carry bounds.
        made: Schema = {"type": "number", **{name: float(bound) for name, bound in bounds.items()}}
        if digits is not None:
            places = digits // 2 if places is None else places
            limit = 10 ** (digits - places)
            made["allOf"] = [{"exclusiveMinimum": -limit, "exclusiveMaximum": limit}]
        smallest = None if places is None else Decimal(10) ** -places
        if step := schema.get("multiple_of") or smallest:
            made["multipleOf"] = float(step)
        return made

    def dict_schema(self, schema: Any) -> Schema:
        made = super().dict_schema(schema)
        keys = (
            self.resolve_ref_schema(self.generate_inner(schema["keys_schema"]))
            if "keys_schema" in schema
            else {}
        )
        if keys.keys() <= {"type", "title"} and keys.get("type", "string") == "string":
            return made
        values = self.generate_inner(schema["values_schema"]) if "values_schema" in schema else {}
        sizes: Schema = {key: made[key] for key in ("minProperties", "maxProperties") if key in made}
        if listed := listed_keys(keys, literal=schema["keys_schema"]["type"] == "literal"):
            members = {"properties": dict.fromkeys(listed, values)}
        elif pattern := key_pattern(keys):
            members = {"patternProperties": {pattern: values}}
        else:
            raise _Unconstrained(f"no grammar is known for dict keys of the form {keys}")
        return {"type": "object", **members, "additionalProperties": False, **sizes}


def _closed(schema: Schema) -> Schema:
    return {"additionalProperties": False, **schema} if "properties" in schema else schema


def _has_plain_choice(alias: list[Any]) -> bool:
    return any(isinstance(path, list) and len(path) == 1 for path in alias)


def _refuse_bounds(schema: Schema) -> None:
    if schema.keys() & _BOUNDS.keys():
        raise _Unconstrained(f"bounds on a {schema['type']}; use a validator")


def _date_bounds(schema: Schema, margin: int) -> list[str]:
    bounds = {key: schema[key] for key in _BOUNDS if key in schema}
    if now := {"past": "lt", "future": "gt"}.get(schema.get("now_op", "")):
        bounds[now] = date.today()
    found = []
    for key, bound in bounds.items():
        day = TypeAdapter(datetime).validate_python(bound).date()
        later = key.startswith("g")
        inward = timedelta(days=margin or key.endswith("t"))
        if inward > (date.max - day if later else day - date.min):
            raise _Unconstrained(f"no day lies beyond its bound {day}")
        found.append(patterns.starts_with_date_beyond(day + inward if later else day - inward, later=later))
    return found
