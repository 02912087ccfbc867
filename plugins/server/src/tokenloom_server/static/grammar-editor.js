// The grammar box: checked by the server while it is typed, with each mistake shown in its place.

import { checkGrammar } from "./api.js";
import { byId, fill, h, icon } from "./dom.js";
import { EXAMPLES } from "./examples.js";
import { bodyOf, JsonError, JsonText, scanJson } from "./json-text.js";
import { change, SettingError, settings } from "./settings.js";

const CHECK_DELAY_MS = 250;
const EXCERPT_MARGIN = 18;
const LABELS = {
  none: "No grammar",
  json_schema: "JSON Schema",
  "gbnf:": "GBNF",
  "llg:regex:": "Regex",
  "llg:lark:": "Lark",
};

const area = byId("grammar");
const gutter = byId("grammar-lines");
const picker = byId("grammar-kind");
/** "none", "json_schema", and each engine's prefixes. */
let kinds = [];
let checking = new AbortController();

export function showGrammar({ engines }) {
  kinds = ["none", ...(engines.length ? ["json_schema"] : []), ...engines];
  // A saved language that this server lacks stays chosen, so that its text is refused and not dropped.
  const listed = [...new Set([...kinds, settings.grammarKind])];
  const choices = (named) =>
    listed.filter((kind) => kind in LABELS === named).map((kind) => new Option(labelOf(kind), kind));
  fill(
    picker,
    choices(true),
    choices(false).length > 0 && h("optgroup", { label: "By prefix" }, choices(false)),
  );
  const options = examples().map(({ title }) => new Option(title));
  fill(byId("grammar-example"), new Option("Examples…", ""), options);
  draw();
}

export const examples = () => EXAMPLES.filter((example) => kinds.includes(example.kind));

export const labelOf = (kind) => LABELS[kind] ?? kind;

export function loadGrammar({ kind, grammar }) {
  const typed = settings.grammarTexts[kind];
  const isOwn = typed?.trim() && !EXAMPLES.some((example) => example.grammar === typed);
  if (isOwn && !confirm(`Replace your ${labelOf(kind)} text with the example?`)) return false;
  change({ grammarKind: kind, grammarTexts: { ...settings.grammarTexts, [kind]: grammar } });
  draw();
  return true;
}

export function grammarFields() {
  try {
    return fieldsOfText();
  } catch (error) {
    throw new SettingError(`The schema is not valid JSON: ${error.message}.`, "grammar-section");
  }
}

function fieldsOfText() {
  const kind = settings.grammarKind;
  const text = area.value;
  if (kind === "none" || text.trim() === "") return {};
  // GBNF needs no prefix, and without one a pasted grammar may bring its own.
  if (kind !== "json_schema") return { grammar: kind === "gbnf:" ? text : kind + text };
  // To the server, null would mean no schema.
  if (text.trim() === "null") throw new JsonError("expected an object", text.indexOf("null"));
  scanJson(text);
  return { json_schema: new JsonText(text.trim()) };
}

function draw() {
  picker.value = settings.grammarKind;
  area.value = settings.grammarTexts[settings.grammarKind] ?? "";
  byId("grammar-editor").hidden = settings.grammarKind === "none";
  checkSoon(0);
}

function checkSoon(delay) {
  checking.abort();
  const { signal } = (checking = new AbortController());
  if (settings.grammarKind === "none") return report(null);
  if (area.value.trim() === "") return report(h("p.hint", {}, "Empty, so replies are not constrained."));
  report(h("p.hint", {}, "Checking…"));
  setTimeout(async () => {
    try {
      signal.throwIfAborted();
      const body = bodyOf({
        model: settings.model,
        grammar_root: settings.options.grammar_root || null,
        ...fieldsOfText(),
      });
      const { warnings = [] } = await checkGrammar(body, signal);
      signal.throwIfAborted();
      report([h("p.valid", {}, icon("check"), "Valid"), ...warnings.map((text) => h("p.caution", {}, text))]);
    } catch (error) {
      if (!signal.aborted) reportMistake(error);
    }
  }, delay);
}

function report(status, { failed = false, line = null } = {}) {
  const numbers = area.value.split("\n").map((_, index) => index + 1);
  const text = (part) => part.map((number) => `${number}\n`).join("");
  if (line === null) fill(gutter, text(numbers));
  else
    fill(
      gutter,
      text(numbers.slice(0, line - 1)),
      h("mark", {}, String(line)),
      "\n",
      text(numbers.slice(line)),
    );
  gutter.scrollTop = area.scrollTop;
  area.ariaInvalid = String(failed);
  fill(byId("grammar-status"), status);
  const state = byId("grammar-state");
  state.textContent =
    settings.grammarKind === "none" ? "none" : failed ? "has an error" : labelOf(settings.grammarKind);
  state.classList.toggle("problem", failed);
}

function reportMistake(error) {
  const offset = offsetOf(error);
  if (offset === null) return report(h("div.mistake", {}, h("p", {}, error.message)), { failed: true });
  const lines = area.value.slice(0, offset).split("\n");
  const before = [...lines.at(-1)];
  const [culprit = " ", ...after] = area.value.slice(offset).split("\n", 1)[0];
  const place = `Line ${lines.length}, column ${before.length + 1}`;
  const excerpt = [
    before.slice(-EXCERPT_MARGIN).join("").trimStart(),
    h("mark", {}, culprit),
    after.slice(0, EXCERPT_MARGIN).join(""),
  ];
  const status = h(
    "div.mistake",
    {},
    h("button.link", { onclick: () => goTo(offset, lines.length) }, place),
    h("p", {}, error.message.replace(/^line \d+, column \d+: /, "")),
    h("pre", {}, excerpt),
  );
  report(status, { failed: true, line: lines.length });
}

function offsetOf(error) {
  if (error instanceof JsonError) return error.offset;
  if (error.pointer != null) return offsetOfPointer(error.pointer);
  if (error.line == null) return null;
  const lines = area.value.split("\n");
  const start = lines.slice(0, error.line - 1).reduce((sum, line) => sum + line.length + 1, 0);
  // The server counts characters, and JavaScript counts UTF-16 units.
  const within = [...(lines[error.line - 1] ?? "")].slice(0, (error.column ?? 1) - 1).join("").length;
  return Math.min(start + within, area.value.length);
}

function offsetOfPointer(pointer) {
  try {
    return scanJson(area.value, pointer);
  } catch {
    // The schema is only a part of the text, as in Lark's %json.
    return null;
  }
}

function goTo(offset, line) {
  area.setSelectionRange(offset, offset);
  area.focus();
  area.setSelectionRange(offset, offset + 1);
  area.scrollTop = (line - 3) * parseFloat(getComputedStyle(area).lineHeight);
}

area.onscroll = () => (gutter.scrollTop = area.scrollTop);

area.oninput = () => {
  change({ grammarTexts: { ...settings.grammarTexts, [settings.grammarKind]: area.value } });
  checkSoon(CHECK_DELAY_MS);
};

byId("options").addEventListener("input", ({ target }) => {
  if (target.ariaLabel === "grammar_root") checkSoon(CHECK_DELAY_MS);
});

picker.onchange = () => {
  change({ grammarKind: picker.value });
  draw();
};
