// A form is a tree of cells, shaped like the tree of fields. A cell has either `text` or `parts`.

const escaped = (key) => key.replaceAll("~", "~0").replaceAll("/", "~1");

/** Each cell with its field, its JSON `id`, a `name` for people and its `parent`, containers first. */
export function slotsOf(field, cell, id = "", name = "", parent = null) {
  const slot = { field, cell, id, name: name || field.name, parent };
  const inner = (cell.parts ?? []).flatMap((part, index) => {
    if (field.item) return slotsOf(field.item, part, `${id}/${index}`, `${slot.name} ${index + 1}`, slot);
    const member = field.members[index];
    return slotsOf(member, part, `${id}/${escaped(member.key)}`, `${name} ${member.name}`.trim(), slot);
  });
  return [slot, ...inner];
}

export const blank = ({ item, members }) =>
  item || members.length ? { parts: members.map(blank) } : { text: "" };

export const isBlank = ({ parts, text }) => (parts ? parts.every(isBlank) : !text.trim());

/** `[name, ours, theirs]` for each value in which two forms differ. */
export function differences(root, ...forms) {
  const sides = forms.map((form) => slotsOf(root, form).filter(({ cell }) => !cell.parts));
  const texts = sides.map((slots) => new Map(slots.map(({ id, cell }) => [id, cell.text])));
  const names = new Map(sides.flat().map(({ id, name }) => [id, name]));
  const rows = [...names].map(([id, name]) => [name, ...texts.map((side) => side.get(id) ?? "")]);
  return rows.filter(([, ours, theirs]) => ours !== theirs);
}
