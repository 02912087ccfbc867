"""Regular expressions for the text forms that pydantic takes. Each matches only valid values."""

import re
from collections.abc import Sequence
from datetime import date

_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DAY_OF_ANY_YEAR = (
    "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
DATE = f"(?:{_YEAR}-{_DAY_OF_ANY_YEAR}|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
_HOURS_AND_MINUTES = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_ZONE = f"(?:Z|[+-]{_HOURS_AND_MINUTES})"
_CLOCK = "T(?:[0-9]{1,5}H(?:[0-9]{1,5}M)?(?:[0-9]{1,5}S)?|[0-9]{1,5}M(?:[0-9]{1,5}S)?|[0-9]{1,5}S)"
DURATION = f"P(?:[0-9]{{1,5}}D(?:{_CLOCK})?|{_CLOCK})"

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
# No label holds "--", which could make it malformed Punycode, and the last is not a number.
_LABEL_END = "(?:-?[A-Za-z0-9])*"
_HOST = rf"(?:(?:[A-Za-z0-9]{_LABEL_END}\.)*[A-Za-z]{_LABEL_END}|{IPV4})"
_PORT = "(?::(?:[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?"
_PATH = "(?:[/?#][A-Za-z0-9._~!$&'()*+,;=:@%/?#-]*)?"


def time(zone: str | None) -> str:
    """`zone` is "naive", "aware", or None for either."""
    ending = {"naive": "", "aware": _ZONE}.get(zone or "", f"{_ZONE}?")
    return rf"{_HOURS_AND_MINUTES}(?::[0-5][0-9](?:\.[0-9]{{1,6}})?)?{ending}"


def url(schemes: Sequence[str] | None) -> str:
    names = "|".join(
        re.sub(r"[+.]", r"[\g<0>]", scheme) for scheme in schemes or ("https", "http", "ftp", "ws", "wss")
    )
    return f"(?:{names})://{_HOST}{_PORT}{_PATH}"


def uuid(version: int | None) -> str:
    third, fourth = (f"{version}H{{3}}", "[89abAB]H{3}") if version else ("H{4}", "H{4}")
    return f"H{{8}}-H{{4}}-{third}-{fourth}-H{{12}}".replace("H", "[0-9a-fA-F]")


def decimal(digits: int | None, places: int | None, *, signed: bool) -> str:
    def form(whole: int, fraction: int) -> str:
        if not whole:
            return rf"0\.[0-9]{{0,{fraction - 1}}}[1-9]" if fraction else "0"
        before = f"(?:0|[1-9][0-9]{{0,{whole - 1}}})"
        return rf"{before}(?:\.[0-9]{{1,{fraction}}})?" if fraction else before

    if digits is None:
        forms = [form(30, 30 if places is None else places)]
    elif places is None:
        forms = [form(digits - fraction, fraction) for fraction in range(digits + 1)]
    else:
        forms = [form(digits - places, places)]
    return f"{'-?' * signed}(?:{'|'.join(forms)})"


def starts_with_date_beyond(bound: date, *, later: bool) -> str:
    """Text that starts with `bound` or with a date that sorts after it, or before it."""
    text = bound.isoformat()
    options = [text]
    for index, digit in enumerate(text):
        if digit.isdigit() and digit != ("9" if later else "0"):
            options.append(text[:index] + (f"[{int(digit) + 1}-9]" if later else f"[0-{int(digit) - 1}]"))
    return f"^(?:{'|'.join(options)})"
