"""Takes the values that were edited in a table into the corrections."""

from collections.abc import Iterable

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
    shown, taken = revised.row.value, earlier.taken if earlier and is_fresh else {}
    known = parts_of(earlier.value) if earlier and is_fresh else {}
    nodes = {tuple(map(str, path)): node for path, node in root.parts()} if root else {}
    before, value, new = parts_of(shown), shown, {}
    for path, part in known.items():
        value = with_part(value, path, part)
    for path, part in revised.parts.items():
        old = taken.get(at := revised.edition + tokenloom.json_pointer(path), before.get(path))
        if node := nodes.get(path):
            # The document is no evidence here, as a spreadsheet writes dates and numbers in its own way.
            part, old = dense(node, Typing(Conventions(), given=part).read(node, part)), dense(node, old)
        if part != old:
            value, new[at] = with_part(value, path, part), part
    value = dense(root, value) if root else value
    if not new and not (revised.is_marked and parts_of(value).keys() - known.keys()):
        return None
    changed = [at.removeprefix(revised.edition) for at in new]
    return correction_for(row, earlier, value, changed, {}, name=revised.row.name, origin="table", taken=new)
