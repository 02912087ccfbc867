"""Patterns for the specification's formats. Each admits only valid strings, and all but rare ones."""

_HEX = "[0-9A-Fa-f]"
_LEAP_YEAR = r"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)"
_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = rf"(\d{{4}}-{_DAY}|{_LEAP_YEAR}-02-29)"
_MINUTE = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"({_MINUTE}:[0-5]\d(\.\d+)?([Zz]|[+-]{_MINUTE})|23:59:60(\.\d+)?([Zz]|\+00:00))"
_CLOCK = r"T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)"
_DURATION = rf"P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({_CLOCK})?|{_CLOCK}|\d+W)"

_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"{_OCTET}(\.{_OCTET}){{3}}"
_GROUP = f"{_HEX}{{1,4}}"
_LAST_GROUPS = f"({_GROUP}:{_GROUP}|{_IPV4})"


def _elided(before: int) -> str:
    """An IPv6 address with at most that many groups before its `::`."""
    head = f"({_GROUP}(:{_GROUP}){{0,{before - 1}}})?" if before else ""
    tail = f"({_GROUP}:){{{5 - before}}}{_LAST_GROUPS}" if before <= 5 else _GROUP * (7 - before)
    return f"{head}::{tail}"


_IPV6 = f"(({_GROUP}:){{6}}{_LAST_GROUPS}|{'|'.join(map(_elided, range(8)))})"

_LETTER = "[A-Za-z0-9]"


def _label(most: int) -> str:
    """No label has hyphens in both its third and fourth place, which would call for Punycode."""
    inner = "[A-Za-z0-9-]"
    long = f"{inner}({_LETTER}{inner}|-{_LETTER}){inner}{{0,{most - 5}}}{_LETTER}"
    return f"{_LETTER}({inner}{{0,2}}{_LETTER}|{long})?"


# Both shapes keep a name within 253 characters.
_HOSTNAME = rf"({_label(63)}(\.{_label(46)}){{0,4}}|{_label(20)}(\.{_label(20)}){{5,11}})"
_ATOM = r"[\w!#$%&'*+/=?^`{|}~-]"
_EMAIL = rf"({_ATOM}{{1,64}}|{_ATOM}{{1,24}}\.{_ATOM}{{1,24}}(\.{_ATOM}{{1,14}})?)@{_HOSTNAME}"


def _uri(letters: str, *, relative: bool) -> str:
    def character(more: str) -> str:
        return rf"([\w{letters}.~!$&'()*+,;={more}-]|%{_HEX}{_HEX})"

    host = rf"(\[{_IPV6}\]|{character('')}*)"
    authority = rf"//({character(':')}*@)?{host}(:\d*)?(/{character(':@/')}*)?"
    path = f"{character(':@')}{character(':@/')}*"
    ending = rf"(\?{character(':@/?')}*)?(#{character(':@/?')}*)?"
    start = rf"[A-Za-z][A-Za-z0-9+.-]*:({authority}|/?({path})?)"
    if relative:
        start += f"|{authority}|/({path})?|({character('@')}+(/{character(':@/')}*)?)?"
    return f"({start}){ending}"


_INTERNATIONAL = r"\u00a0-\ud7ff\uf900-\ufdcf"
_POINTER = "(/([^/~]|~[01])*)*"
_VARIABLE = r"\w+(\.\w+)*(:[1-9]\d{0,3}|\*)?"
_TEMPLATE = rf"([\w!#$&(-;=?@\[\]~]|%{_HEX}{_HEX}|\{{[+#./;?&]?{_VARIABLE}(,{_VARIABLE})*\}})*"

PATTERNS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}[Tt]{_TIME}",
    "duration": _DURATION,
    "email": _EMAIL,
    "idn-email": _EMAIL,
    "hostname": _HOSTNAME,
    "idn-hostname": _HOSTNAME,
    "ipv4": _IPV4,
    "ipv6": _IPV6,
    "uri": _uri("", relative=False),
    "uri-reference": _uri("", relative=True),
    "iri": _uri(_INTERNATIONAL, relative=False),
    "iri-reference": _uri(_INTERNATIONAL, relative=True),
    "uri-template": _TEMPLATE,
    "uuid": f"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
    "json-pointer": _POINTER,
    "relative-json-pointer": rf"(0|[1-9]\d*)(#|{_POINTER})",
}
