// The right half: a control for each value of a draft. One of them is active, and takes selected words.

import { announce, byId, fill, h, icon, iconButton } from "../dom.js";
import { reveal } from "../marked-text.js";
import { blank, isBlank } from "./cells.js";

const MOST_COLUMNS = 5;
const WIDE_KINDS = ["string", "free"];
const EXAMPLES = { date: "YYYY-MM-DD", time: "HH:MM", "date-time": "YYYY-MM-DD HH:MM" };

let draft = null;
let slots = [];
let reasons = {};
let onUpdate;
export let active = null;

const leaves = () => slots.filter(({ cell }) => !cell.parts);
const isWithin = (slot, outer) => Boolean(slot) && (slot === outer || isWithin(slot.parent, outer));
const isChanged = ({ was, text }) => was !== undefined && was !== text;
const isDoubtful = ({ cell }) => Boolean(cell.doubtful) && !isChanged(cell) && !draft.record.reviewed;
const enclosing = (slot, test) => slot && (test(slot) ? slot : enclosing(slot.parent, test));

export const onFormUpdate = (listener) => (onUpdate = listener);

/** What was typed over keeps its mark while it is active, so that its words can still be read. */
export const marks = () =>
  leaves()
    .filter((slot) => slot.cell.span && (!slot.cell.isTyped || slot === active))
    .map((slot) => ({
      id: slot.id,
      span: slot.cell.span,
      label: slot.field.name,
      doubtful: isDoubtful(slot),
    }));

/** `refused` has a reason for each pointer that the server did not take. */
export function showForm(shown, refused = {}) {
  const isNew = shown !== draft;
  [draft, reasons] = [shown, refused];
  if (isNew) byId("fields").scrollTo(0, 0);
  const isFirst = (slot) => (isNew ? isDoubtful(slot) : slot.id === (Object.keys(refused)[0] ?? active?.id));
  draw(isFirst);
}

function draw(isWanted) {
  slots = draft.slots;
  fill(byId("fields"), elementOf(slots[0]));
  const wanted = slots.find((slot) => isWanted(slot) && !slot.cell.parts) ?? slots.find(isWanted);
  active = leaves().find((slot) => isWithin(slot, wanted)) ?? leaves()[0] ?? null;
  update();
  focusActive(wanted?.field.item && wanted.cell.parts.length === 0 ? wanted : active);
}

/** On a touch screen, the focus would bring up a keyboard over the document. */
export function focusActive(slot = active) {
  if (!matchMedia("(pointer: coarse)").matches) {
    (slot?.control ?? byId("fields").querySelector("button"))?.focus();
    slot?.control.select?.();
  }
  reveal(slot?.element);
}

function update() {
  for (const slot of slots) {
    const { cell, element, control, id } = slot;
    const [changed, isOpen] = [isChanged(cell), !draft.record.reviewed];
    element.classList.toggle("active", slot === active);
    element.classList.toggle("doubtful", isDoubtful(slot));
    element.classList.toggle("changed", changed);
    const remark = changed
      ? cell.was && `Was ${cell.was}`
      : isOpen && cell.note?.replace(/; (set \w+|make it optional)$/, "");
    Object.assign(slot.remark, {
      textContent: reasons[id] || remark || "",
      className: reasons[id] ? "problem" : "hint",
    });
    slot.figure.textContent = changed
      ? "changed"
      : isOpen && cell.confidence != null
        ? `${Math.round(cell.confidence * 100)}%`
        : "";
    if (cell.parts) continue;
    if (control.value !== cell.text) control.value = cell.text;
    control.ariaInvalid = String(id in reasons);
  }
  onUpdate();
}

function elementOf(slot) {
  const { field, cell, name, parent } = slot;
  const number = slots.indexOf(slot);
  slot.remark = h("p", { id: `remark-${number}` });
  slot.figure = h("span.figure", { title: "Confidence" });
  const isItem = Boolean(parent?.field.item);
  const caption = h(
    "span.caption",
    { title: field.about },
    h("bdi", {}, field.name),
    field.needed && !cell.parts && " *",
  );
  slot.element = cell.parts
    ? groupOf(slot, !isItem && (parent || field.item) && caption)
    : rowOf(slot, !isItem && caption);
  if (!cell.parts) slot.control.setAttribute("aria-describedby", slot.remark.id);
  if (!isItem) return slot.element;
  return h(
    "div.item",
    {},
    slot.element,
    iconButton("trash", `Remove ${name}`, () => remove(slot), { tabIndex: -1 }),
  );
}

function groupOf(slot, caption) {
  const { field, name } = slot;
  const parts = slots.filter(({ parent }) => parent === slot).map(elementOf);
  const columns = field.item?.members ?? [];
  const isTable =
    columns.length > 0 &&
    columns.length <= MOST_COLUMNS &&
    columns.every(({ item, members }) => !item && !members.length);
  slot.control =
    field.item &&
    h("button.quiet.add", { ariaLabel: `Add to ${name}`, onclick: () => add(slot) }, icon("plus"), "Add");
  const properties = { role: "group", ariaLabel: name, className: isTable ? "table" : "" };
  return h(
    "div.group",
    properties,
    caption && h("h3", {}, caption, slot.figure),
    slot.remark,
    parts,
    slot.control,
  );
}

function rowOf(slot, caption) {
  const { field, cell, name, id } = slot;
  const choices = [...new Set(["", ...field.choices, cell.text])];
  const control = field.choices.length
    ? h(
        "select",
        {},
        choices.map((choice) => new Option(choice || "–", choice)),
      )
    : h("textarea", {
        rows: 1,
        dir: "auto",
        spellcheck: false,
        autocomplete: "off",
        placeholder: EXAMPLES[field.kind] ?? "",
      });
  slot.control = Object.assign(control, { ariaLabel: name, onkeydown: moveByArrow });
  control.oninput = () => set(slot, { text: control.value, isTyped: true }, id);
  control.onfocus = ({ relatedTarget }) => {
    // Coming back from another window, half a value must not be typed over.
    if (relatedTarget) control.select?.();
    activate(slot);
  };
  const clear = iconButton(
    "close",
    `Clear ${name}`,
    () => (set(slot, { text: "", span: null }), focusActive(slot)),
    { tabIndex: -1 },
  );
  const onclick = ({ target }) => target.closest("textarea, select") || (activate(slot), focusActive());
  const className = WIDE_KINDS.includes(field.kind) ? "wide" : "";
  return h(
    "div.field",
    { onclick, className },
    caption,
    h("div.entry", {}, control, !field.choices.length && clear),
    slot.figure,
    slot.remark,
  );
}

function activate(slot) {
  active = slot;
  update();
}

function set({ cell, id }, changes, run) {
  draft.change(() => Object.assign(cell, { was: cell.was ?? cell.text }, changes), run);
  delete reasons[id];
  update();
}

export function takeWords(span, words) {
  if (!active || active.field.choices.length) return announce("Go to a field that takes words first");
  set(active, { text: words.replaceAll("\t", " ").replaceAll("\r", ""), span, isTyped: false });
  announce(`${active.name}: ${words}`);
}

/** In a table, the arrows keep to their column. */
function moveByArrow(event) {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const isPlain = !(event.shiftKey || event.ctrlKey || event.metaKey || event.altKey || event.isComposing);
  if (!step || !isPlain || active.field.choices.length || active.cell.text.includes("\n")) return;
  event.preventDefault();
  const from = (list) => list[list.indexOf(active) + step];
  const inColumn =
    active.element.closest(".table") && from(leaves().filter(({ field }) => field === active.field));
  (inColumn || from(leaves()))?.control.focus();
}

export function goToDoubtful() {
  const at = slots.findIndex(({ control }) => control === document.activeElement) + 1;
  [...slots.slice(at), ...slots.slice(0, at)]
    .find((slot) => slot.control && isDoubtful(slot))
    ?.control.focus();
}

function reshape(work, id) {
  draft.change(work);
  reasons = {};
  draw((slot) => slot.id === id);
}

function add({ field, cell, id }, index = cell.parts.length) {
  reshape(() => cell.parts.splice(index, 0, blank(field.item)), `${id}/${index}`);
}

function remove({
  cell,
  name,
  parent: {
    id,
    cell: { parts },
  },
}) {
  const index = parts.indexOf(cell);
  reshape(() => parts.splice(index, 1), parts.length > 1 ? `${id}/${Math.min(index, parts.length - 2)}` : id);
  announce(`Removed ${name}`);
}

const activeItem = () => enclosing(active, ({ parent }) => parent?.field.item);

/** After the active item, or else to the next list. */
export function addItem() {
  const item = activeItem();
  if (item) return add(item.parent, item.parent.cell.parts.indexOf(item.cell) + 1);
  const list = [...slots.slice(slots.indexOf(active) + 1), ...slots].find(({ field }) => field.item);
  if (list) add(list);
}

export const removeItem = () => activeItem() && remove(activeItem());

export function dropBlankItems() {
  const lists = slots.filter(({ field, cell }) => field.item && cell.parts.some(isBlank));
  const drop = ({ cell }) => (cell.parts = cell.parts.filter((part) => !isBlank(part)));
  if (lists.length) reshape(() => lists.forEach(drop), active?.id);
}
