"""Takes the values that were edited in a table into the corrections."""

from collections.abc import Iterable
from typing import Any

import tokenloom
from tokenloom_values import Conventions

from ..records import Keyed
from ..shapes import Node
from ..sheets.parts import parts_of, with_part
from ..sheets.revising import Revised
from ..sheets.table import Inspection
from .corrections import Correction, Corrections
from .forms import Typing, dense
from .overlay import correction_for

Parts = dict[tuple[str, ...], Any]


def take_in(table: Inspection, corrections: Corrections, rows: Iterable[Keyed], root: Node | None) -> int:
    """Gives the number of new corrections. `root` is the class that the table was written for, if known."""
    corrections.refresh()
    start = str(table.edition)
    watched = {key for key, it in corrections.newest.items() if any(at.startswith(start) for at in it.taken)}
    if not (revised := list(table.revised(watched))):
        return 0
    # A field that the table did not show has not been reviewed.
    root = root if root and table.has_fields_of(root) else None
    wanted = {name for each in revised for name in (each.row.key, each.row.alias)}
    present: set[str] = set()
    found: dict[str, Keyed] = {}
    for row in rows:
        present.add(row.key)
        found |= {name: row for name in (row.key, row.alias) if name in wanted}
    count = 0
    with corrections.locked():
        for each in revised:
            row = found.get(each.row.key) or Keyed(each.row.key, each.row.alias, {})
            heir = None if row.record else found.get(row.alias)
            later = corrections.of(heir, present) if heir else None
            correction, parts = _correction(each, row, corrections.of(row, present), root)
            if correction is None:
                continue
            # This one goes first: after a crash between the two, the edit is taken in again.
            if heir and later and later.key != row.key and (parts or not later.is_of(heir)):
                corrections.add(_amended(later, heir, parts))
            corrections.add(correction)
            count += 1
    return count


def _amended(later: Correction, row: Keyed, parts: Parts) -> Correction:
    """For an edit in a table that stayed open while the row's text changed, and was reviewed again."""
    stale = [*(later.stale if later.is_of(row) else later.changed), *map(tokenloom.json_pointer, parts)]
    value = None
    for path, part in (parts_of(later.value) | parts).items():
        if tokenloom.json_pointer(path) in stale:
            value = with_part(value, path, part)
    return correction_for(row, later, value, stale, {}, name=later.name, origin="table", stale=stale)


def _correction(
    revised: Revised, row: Keyed, earlier: Correction | None, root: Node | None
) -> tuple[Correction | None, Parts]:
    """Only cells that were edited, and not taken before, count against what has been confirmed since."""
    is_fresh = earlier is not None and earlier.is_of(row)
    shown, taken = revised.row.value, earlier.taken if earlier and is_fresh else {}
    known = parts_of(earlier.value) if earlier and is_fresh else {}
    nodes = {tuple(map(str, path)): node for path, node in root.parts()} if root else {}
    before, value, new = parts_of(shown), shown, {}
    for path, part in known.items():
        value = with_part(value, path, part)
    for path, part in revised.parts.items():
        old = taken.get(revised.edition + tokenloom.json_pointer(path), before.get(path))
        if node := nodes.get(path):
            # The document is no evidence here, as a spreadsheet writes dates and numbers in its own way.
            part, old = dense(node, Typing(Conventions(), given=part).read(node, part)), dense(node, old)
        if part != old:
            value, new[path] = with_part(value, path, part), part
    value = dense(root, value) if root else value
    is_open = parts_of(value).keys() - known.keys() or (earlier and earlier.stale)
    if not new and not (revised.is_marked and is_open):
        return None, {}
    changed = {tokenloom.json_pointer(path): part for path, part in new.items()}
    taken = {revised.edition + pointer: part for pointer, part in changed.items()}
    name = revised.row.name
    return correction_for(row, earlier, value, changed, {}, name=name, origin="table", taken=taken), new
