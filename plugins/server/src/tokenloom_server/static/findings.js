// What an extraction found: the text with its values marked, and a row for each field.

import { copy, h, icon } from "./dom.js";
import { percent } from "./format.js";
import { JsonText, writeJson } from "./json-text.js";

const DOUBTFUL_BELOW = 0.5;

export function findings(text, schema, { value, spans, confidence, notes }) {
  // A field that was left out gets a row too.
  const missing = Object.keys(schema.properties ?? {}).filter((name) => value && !Object.hasOwn(value, name));
  const values = new Map([...leaves(value, ""), ...missing.flatMap((name) => leaves({ [name]: null }, ""))]);
  const pointers = new Set([...values.keys(), ...Object.keys({ ...spans, ...confidence, ...notes })]);
  const isContainer = (pointer) => [...values.keys()].some((each) => each.startsWith(`${pointer}/`));
  const fields = [...pointers].map((pointer) => ({
    pointer,
    value: values.get(pointer),
    isContainer: !values.has(pointer) && isContainer(pointer),
    span: spans[pointer],
    confidence: confidence[pointer],
    note: notes[pointer],
    elements: [],
  }));
  const headings = ["Field", "Value", "Confidence"].map((title) => h("th", { scope: "col" }, title));
  const json = writeJson(value);
  return [
    h("div.text.marked", { dir: "auto" }, marked(text, fields)),
    fields.every(({ span }) => !span) && h("p.hint", {}, "No value was read from the text."),
    h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, fields.map(row))),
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

const nameOf = ({ pointer }) => pointer.slice(1) || "value";

/** Spans count code points and may overlap, so the text is cut wherever one starts or ends. */
function marked(text, fields) {
  const characters = [...text];
  const placed = fields.filter(({ span }) => span);
  const cuts = [...new Set([0, characters.length, ...placed.flatMap(({ span }) => span)])].sort(
    (a, b) => a - b,
  );
  return cuts.slice(1).map((end, index) => {
    const start = cuts[index];
    const piece = characters.slice(start, end).join("");
    const owners = placed.filter(({ span }) => span[0] <= start && end <= span[1]);
    if (owners.length === 0) return piece;
    const mark = h("mark", { title: owners.map(labelOf).join(", ") }, piece);
    const ending = owners.filter(({ span }) => span[1] === end);
    if (ending.length) mark.dataset.label = ending.map(labelOf).join(", ");
    return linked(mark, owners);
  });
}

const labelOf = (field) =>
  field.confidence === undefined ? nameOf(field) : `${nameOf(field)} ${Math.round(field.confidence * 100)}%`;

function row(field) {
  const { value, isContainer, confidence, note } = field;
  const shown =
    value == null ? h("span.absent", {}, "not found") : typeof value === "string" ? value : writeJson(value);
  const share = h("td.share", {}, confidence === undefined ? "–" : percent(confidence));
  share.style.setProperty("--share", confidence ?? 0);
  const cell = h("td", {}, !isContainer && h("bdi", {}, shown), note && h("p.hint", {}, note));
  return linked(h("tr", { tabIndex: 0 }, h("th", { scope: "row" }, nameOf(field)), cell, share), [field]);
}

/** Pointing at a field's row or at its words lights both. */
function linked(element, fields) {
  const light = (on) => () => {
    for (const each of fields.flatMap(({ elements }) => elements)) each.classList.toggle("lit", on);
  };
  for (const field of fields) field.elements.push(element);
  element.classList.toggle(
    "doubtful",
    fields.some(({ confidence }) => confidence < DOUBTFUL_BELOW),
  );
  element.onpointerenter = element.onfocus = light(true);
  element.onpointerleave = element.onblur = light(false);
  return element;
}
