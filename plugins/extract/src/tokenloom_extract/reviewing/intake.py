"""Takes the values that were edited in a table into the corrections."""

from collections.abc import Iterable
from typing import Any

import tokenloom
from tokenloom_values import Conventions

from ..forms import Typing, dense
from ..parts import parts_of, with_parts
from ..records import Keyed
from ..shapes import Node, Path
from ..sheets.revising import Revised
from ..sheets.table import Inspection
from .corrections import Correction, Corrections
from .overlay import correction_for

Parts = dict[Path, Any]


def take_in(table: Inspection, corrections: Corrections, rows: Iterable[Keyed], root: Node | None) -> int:
    """Gives the number of new corrections. `root` is the class that the table was written for, if known."""
    corrections.refresh()
    start = table.memory.latest
    watched = {key for key, it in corrections.newest.items() if any(at.startswith(start) for at in it.taken)}
    if not (revised := list(table.revision.documents(watched))):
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
    stale = [*(later.stale if later.is_of(row) else later.changed), *map(tokenloom.kit.json_pointer, parts)]
    parts = parts_of(later.value) | parts
    kept = {path: parts[path] for path in parts if tokenloom.kit.json_pointer(path) in stale}
    value = with_parts(None, kept)
    return correction_for(row, later, value, kept, name=later.name, origin="table", stale=stale)


def _correction(
    revised: Revised, row: Keyed, earlier: Correction | None, root: Node | None
) -> tuple[Correction | None, Parts]:
    """Only cells that were edited, and not taken before, count against what has been confirmed since."""
    known, taken = (parts_of(earlier.value), earlier.taken) if earlier and earlier.is_of(row) else ({}, {})
    nodes, shown, new = dict(root.parts()) if root else {}, parts_of(revised.row.value), {}
    for path, part in revised.parts.items():
        old = taken.get(revised.edition + tokenloom.kit.json_pointer(path), shown.get(path))
        if node := nodes.get(path):
            # The document is no evidence here, as a spreadsheet writes dates and numbers in its own way.
            part, old = dense(node, Typing(Conventions(), given=part).read(node, part)), dense(node, old)
        if part != old:
            new[path] = part
    value = with_parts(with_parts(revised.row.value, known), new)
    value = dense(root, value) if root else value
    is_open = parts_of(value).keys() - known.keys() or (earlier and earlier.stale)
    if not new and not (revised.is_marked and is_open):
        return None, {}
    taken = {revised.edition + tokenloom.kit.json_pointer(path): part for path, part in new.items()}
    return correction_for(row, earlier, value, new, name=revised.row.name, origin="table", taken=taken), new
