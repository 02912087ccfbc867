// What an extraction found: the text with its values marked, and a row for each field.

import { copy, h, icon } from "./dom.js";
import { percent } from "./format.js";
import { JsonText, writeJson } from "./json-text.js";
import { light, markedText, reveal } from "./marked-text.js";

const DOUBTFUL_BELOW = 0.5;

export function findings(text, schema, { value, spans, confidence, notes }) {
  // A field that was left out gets a row too.
  const missing = Object.keys(schema.properties ?? {}).filter((name) => value && !Object.hasOwn(value, name));
  const values = new Map([...leaves(value, ""), ...missing.flatMap((name) => leaves({ [name]: null }, ""))]);
  const pointers = new Set([...values.keys(), ...Object.keys({ ...spans, ...confidence, ...notes })]);
  const isContainer = (pointer) => [...values.keys()].some((each) => each.startsWith(`${pointer}/`));
  const fields = [...pointers].map((pointer) => ({
    id: pointer,
    label: labelOf(pointer, confidence[pointer]),
    doubtful: confidence[pointer] < DOUBTFUL_BELOW,
    value: values.get(pointer),
    isContainer: !values.has(pointer) && isContainer(pointer),
    span: spans[pointer],
    confidence: confidence[pointer],
    note: notes[pointer],
  }));
  const marked = markedText(
    [...text],
    fields.filter(({ span }) => span),
  );
  const rows = fields.map(row);
  link(marked, rows);
  const headings = ["Field", "Value", "Confidence"].map((title) => h("th", { scope: "col" }, title));
  const json = writeJson(value);
  return [
    marked,
    fields.every(({ span }) => !span) && h("p.hint", {}, "No value was read from the text."),
    h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows)),
    h(
      "details",
      {},
      h("summary", {}, "As JSON"),
      h("pre", { tabIndex: 0 }, json),
      h("button", { onclick: (event) => copy(json, event.currentTarget) }, icon("copy"), "Copy"),
    ),
  ];
}

function leaves(value, pointer) {
  const members =
    value && typeof value === "object" && !(value instanceof JsonText) ? Object.entries(value) : [];
  if (members.length === 0) return pointer === "" && writeJson(value) === "{}" ? [] : [[pointer, value]];
  const escaped = (name) => name.replaceAll("~", "~0").replaceAll("/", "~1");
  return members.flatMap(([name, member]) => leaves(member, `${pointer}/${escaped(name)}`));
}

const nameOf = (pointer) => pointer.slice(1) || "value";

const labelOf = (pointer, confidence) =>
  confidence === undefined ? nameOf(pointer) : `${nameOf(pointer)} ${Math.round(confidence * 100)}%`;

function row({ id, value, isContainer, confidence, note, doubtful }) {
  const shown =
    value == null ? h("span.absent", {}, "not found") : typeof value === "string" ? value : writeJson(value);
  const share = h("td.share", {}, confidence === undefined ? "–" : percent(confidence));
  share.style.setProperty("--share", confidence ?? 0);
  const cell = h("td", {}, !isContainer && h("bdi", {}, shown), note && h("p.hint", {}, note));
  const properties = { ids: [id], tabIndex: 0, className: doubtful ? "doubtful" : "" };
  return h("tr", properties, h("th", { scope: "row" }, nameOf(id)), cell, share);
}

/** Pointing at a field's row or at its words lights both, and a click on one brings the other into view. */
function link(marked, rows) {
  function lightBoth(ids) {
    for (const each of rows) each.classList.toggle("lit", ids.includes(each.ids[0]));
    return light(marked, ids);
  }
  for (const element of [...rows, ...marked.querySelectorAll("mark")]) {
    const other = () => rows.find(({ ids }) => ids[0] === element.ids[0]);
    element.onpointerenter = () => lightBoth(element.ids);
    element.onpointerleave = element.onblur = () => lightBoth(document.activeElement.ids ?? []);
    element.onclick = element.onfocus = () =>
      reveal(rows.includes(element) ? lightBoth(element.ids) : other());
  }
}
