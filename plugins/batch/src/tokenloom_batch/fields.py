"""Which of a row's top-level fields are settings, which are data, and which may be either."""

import difflib
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import tokenloom

from .job import CONSTRAINTS, Job
from .media import KINDS
from .rows import Row, TableRow

SYSTEM_NAMES = ("system", "system_prompt")
# Any other setting of one word, such as `stop` or `confidence`, is also a usual name for data.
_JARGON = {*CONSTRAINTS, "samplers", "wrappers", "logprobs", "mirostat", "tools", "drafter"}
_HIGHEST_USUAL_TEMPERATURE = 2
# Other programs' names for a constraint and for the length.
_FOREIGN = {
    **dict.fromkeys(("responseformat", "guidedjson", "structuredoutputs"), "json_schema"),
    **dict.fromkeys(("guidedgrammar", "guidedregex", "guidedchoice"), "grammar"),
    **dict.fromkeys(("npredict", "maxnewtokens", "maxcompletiontokens"), "max_tokens"),
}
_ALSO_CALLED = {
    **dict.fromkeys(("systemmessage", "systeminstruction"), "system_prompt"),
    **dict.fromkeys(("numpredict", "maxoutputtokens"), "max_tokens"),
    **{"temp": "temperature", "repetitionpenalty": "repeat_penalty", "stopsequences": "stop"},
}
_MEDIA = re.compile(rf"({'|'.join(KINDS)})s?(url|path|file)?s?")


class Fields:
    def __init__(self, job: Job, settings: Iterable[str], job_only: frozenset[str]) -> None:
        self._job, self._settings, self._job_only = job, frozenset(settings), job_only

    def is_setting(self, name: str, row: Row) -> bool:
        """Raises if the field may have been meant the other way."""
        job, template = self._job, self._job.template
        is_named_data = name in job.rows.keep or bool(template and template.uses(name))
        is_known = name in self._settings or name in self._job_only
        if job.begun_leniently and name in SYSTEM_NAMES:
            return False
        if is_known and template is None:
            if job.begun_leniently or "_" in name or name in _JARGON:
                return True
            if not is_named_data and _may_be_data(name, row):
                raise tokenloom.OptionError(
                    f"{name} ({row[name]!r:.80}) may be data or a setting: "
                    f"name it with --keep if it is data, or else call it settings.{name}"
                )
            return not is_named_data
        if not is_named_data and (advice := self._advice(name, row[name])):
            raise tokenloom.OptionError(f"{advice}, or name it with --keep if it is data")
        return False

    def _advice(self, name: str, value: Any) -> str | None:
        """For a field that would have no effect, and looks as if it should."""
        job, plain = self._job, _plain(name[:100])
        meant = _mistaken_for(plain, self._settings, closely=not job.begun_leniently)
        if job.template is None and meant:
            return f"{name!r} is no setting: write {meant!r}"
        if name in CONSTRAINTS:
            return f"with a template, {name} is data: move it into settings"
        if job.begun_leniently or value in ("", []):
            return None
        if meant in (*CONSTRAINTS, *SYSTEM_NAMES):
            return f"with a template, {name} is data: move it into settings as {meant}"
        if name != "settings" and plain in ("setting", "settings") and isinstance(value, dict):
            return f"{name!r} is not read: write 'settings'"
        if plain.startswith("settings.") and not name.startswith("settings."):
            return f"{name!r} is not read: write {name.lower()!r}"
        if media := _MEDIA.fullmatch(plain):
            if job.rows.media_folder is None:
                return None if media[2] else f"{name} does not reach the model: give --media-folder"
            return None if name in KINDS else f"{name!r} does not reach the model: write {media[1]!r}"
        return None


def _may_be_data(name: str, row: Row) -> bool:
    if name == "temperature":
        try:
            return float(row[name]) > _HIGHEST_USUAL_TEMPERATURE
        except (ValueError, TypeError, OverflowError):
            return False
    # One seed is as good as another, so data does no harm there.
    return isinstance(row, TableRow) and name != "seed" and not isinstance(row[name], list | dict)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


@lru_cache(1024)
def _mistaken_for(plain: str, settings: frozenset[str], *, closely: bool) -> str | None:
    known = (name for name in settings if closely or name not in SYSTEM_NAMES)
    spellings = {_plain(name): name for name in known} | _FOREIGN | (_ALSO_CALLED if closely else {})
    near = difflib.get_close_matches(plain, ["grammar", "jsonschema", "maxtokens"], n=1, cutoff=0.85)
    if closely and not near and plain not in spellings:
        # Short words have innocent neighbours, and a suffix makes another name, as in `temperature_c`.
        long = [each for each in spellings if len(each) > 8 and not plain.startswith(each)]
        near = difflib.get_close_matches(plain, long, n=1, cutoff=0.9)
    return spellings.get(near[0] if near else plain)
