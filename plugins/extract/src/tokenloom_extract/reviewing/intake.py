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


def take_in(table: Inspection, corrections: Corrections, rows: Iterable[Keyed], root: Node | None) -> int:
    """Gives the number of new corrections. `root` is the class that the table was written for, if known."""
    corrections.refresh()
    start = str(table.edition)
    watched = {key for key, it in corrections.newest.items() if any(at.startswith(start) for at in it.taken)}
    if not (revised := list(table.revised(watched))):
        return 0
    # A field that the table did not show has not been reviewed.
    root = root if root and table.has_fields_of(root) else None
    wanted = {each.row.key for each in revised}
    present = {row.key: row if row.key in wanted else None for row in rows}
    count = 0
    with corrections.locked():
        for each in revised:
            row = present.get(each.row.key) or Keyed(each.row.key, each.row.alias, {})
            if correction := _correction(each, row, corrections.of(row, present), root):
                corrections.add(correction)
                count += 1
    return count


def _correction(
    revised: Revised, row: Keyed, earlier: Correction | None, root: Node | None
) -> Correction | None:
    """Only cells that were edited, and not taken before, count against what has been confirmed since."""
    is_fresh = earlier is not None and earlier.is_of(row)
    before, taken = parts_of(revised.row.value), earlier.taken if earlier and is_fresh else {}
    value, known = revised.row.value, parts_of(earlier.value) if earlier and is_fresh else {}
    new: dict[str, Any] = {}
    for path, part in known.items():
        value = with_part(value, path, part)
    for path, part in revised.parts.items():
        if part != taken.get(at := revised.edition + tokenloom.json_pointer(path), before.get(path)):
            value, new[at] = with_part(value, path, part), part
    if root:
        # The document is no evidence here, as a spreadsheet writes dates and numbers in its own way.
        value = dense(root, Typing(Conventions(), given=value).read(root, value))
    if not new and not (revised.is_marked and parts_of(value).keys() - known.keys()):
        return None
    changed = [at.removeprefix(revised.edition) for at in new]
    return correction_for(row, earlier, value, changed, {}, name=revised.row.name, origin="table", taken=new)
