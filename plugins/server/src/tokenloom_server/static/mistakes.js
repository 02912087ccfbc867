// A mistake in the text of a grammar or a schema, shown with its place.

import { h } from "./dom.js";
import { JsonError, scanJson } from "./json-text.js";

const EXCERPT_MARGIN = 18;

/** `{element, line}` for an error in the text of `area`. `line` is null if the error names no place. */
export function mistakeIn(area, error) {
  const offset = offsetOf(area.value, error);
  if (offset === null) return { element: h("div.mistake", {}, h("p", {}, error.message)), line: null };
  const lines = area.value.slice(0, offset).split("\n");
  const before = [...lines.at(-1)];
  const [culprit = " ", ...after] = area.value.slice(offset).split("\n", 1)[0];
  const place = `Line ${lines.length}, column ${before.length + 1}`;
  const excerpt = [
    before.slice(-EXCERPT_MARGIN).join("").trimStart(),
    h("mark", {}, culprit),
    after.slice(0, EXCERPT_MARGIN).join(""),
  ];
  const element = h(
    "div.mistake",
    {},
    h("button.link", { type: "button", onclick: () => goTo(area, offset, lines.length) }, place),
    h("p", {}, error.message.replace(/^line \d+, column \d+: /, "")),
    h("pre", {}, excerpt),
  );
  return { element, line: lines.length };
}

/** Where the schema in `text` defines the value at `pointer`, or as near to that as can be found. */
export function schemaPointer(text, pointer) {
  const steps = (path) => path.split("/").slice(1);
  const member = (parent, step) => parent?.[step.replaceAll("~1", "/").replaceAll("~0", "~")];
  const seen = new Set();
  function find(at, [step, ...rest]) {
    if (step === undefined) return at;
    const schema = steps(at).reduce(member, root);
    const visit = `${rest.length}${at}`;
    if (!schema || seen.has(visit)) return null;
    seen.add(visit);
    const inner =
      member(schema.properties, step) !== undefined
        ? `${at}/properties/${step}`
        : schema.items && `${at}/items`;
    if (inner) return find(inner, rest) ?? inner;
    const parts = ["allOf", "anyOf", "oneOf"].flatMap((word) =>
      Object.keys(schema[word] ?? []).map((index) => `${at}/${word}/${index}`),
    );
    if (schema.$ref) parts.push(String(schema.$ref).slice(1));
    return parts.map((part) => find(part, [step, ...rest])).find(Boolean);
  }
  let root;
  try {
    root = JSON.parse(text);
  } catch {
    // The schema was edited since it was sent.
    return null;
  }
  return find("", steps(pointer));
}

function offsetOf(text, error) {
  if (error instanceof JsonError) return error.offset;
  if (error.pointer != null) return offsetOfPointer(text, error.pointer);
  if (error.line == null) return null;
  const lines = text.split("\n");
  const start = lines.slice(0, error.line - 1).reduce((sum, line) => sum + line.length + 1, 0);
  // The server counts characters, and JavaScript counts UTF-16 units.
  const within = [...(lines[error.line - 1] ?? "")].slice(0, (error.column ?? 1) - 1).join("").length;
  return Math.min(start + within, text.length);
}

function offsetOfPointer(text, pointer) {
  try {
    return scanJson(text, pointer);
  } catch {
    // The schema is only a part of the text, as in Lark's %json.
    return null;
  }
}

function goTo(area, offset, line) {
  area.setSelectionRange(offset, offset);
  area.focus();
  area.setSelectionRange(offset, offset + 1);
  area.scrollTop = (line - 3) * parseFloat(getComputedStyle(area).lineHeight);
}
