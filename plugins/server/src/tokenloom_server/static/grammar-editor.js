// The grammar box, with the server's verdict on it.

import { byId, fill, h, icon } from "./dom.js";
import { EXAMPLES, isExample } from "./examples.js";
import { schemaText } from "./json-text.js";
import { mistakeIn } from "./mistakes.js";
import { change, SettingError, settings } from "./settings.js";

const SECTION = "grammar-section";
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
/** The server's own grammar, which holds for a request that brings none. */
let served = null;

export function showGrammar({ engines, defaults }) {
  kinds = ["none", ...(engines.length ? ["json_schema"] : []), ...engines];
  served = defaults.grammar ?? null;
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

export const labelOf = (kind) =>
  kind === "none" && served !== null ? "Server's grammar" : (LABELS[kind] ?? kind);

export function loadGrammar({ kind, grammar }) {
  const typed = settings.grammarTexts[kind];
  const isOwn = typed?.trim() && !isExample("grammar", typed);
  if (isOwn && !confirm(`Replace your ${labelOf(kind)} text with the example?`)) return false;
  change({ grammarKind: kind, grammarTexts: { [kind]: grammar } });
  draw();
  return true;
}

export const switchGrammarOff = () => choose("none");

const typed = () => settings.grammarTexts[settings.grammarKind] ?? "";
const hasOwn = () => settings.grammarKind !== "none" && typed().trim() !== "";

/** What the next reply will follow, or null. */
export function activeGrammar() {
  if (hasOwn()) return { label: labelOf(settings.grammarKind), isOwn: true };
  return served === null ? null : { label: labelOf("none"), isOwn: false };
}

export function grammarFields() {
  const kind = settings.grammarKind;
  if (!hasOwn()) return {};
  // GBNF needs no prefix, and without one a pasted grammar may bring its own.
  if (kind !== "json_schema") return { grammar: kind === "gbnf:" ? typed() : kind + typed() };
  try {
    return { json_schema: schemaText(typed()) };
  } catch (error) {
    throw new SettingError(`The schema is not valid JSON: ${error.message}.`, SECTION, error);
  }
}

export function showGrammarVerdict(verdict) {
  if (!hasOwn()) return report(withoutOwn());
  if (verdict === null) return report(h("p.hint", {}, "Checking…"));
  const { mistake, trouble, warnings } = verdict;
  if (mistake?.section === SECTION) {
    const { element, line } = mistakeIn(area, mistake.cause);
    return report(element, { failed: true, line });
  }
  const obstacle = mistake ?? trouble;
  if (obstacle) return report(h("p.caution", {}, `Cannot be used yet. ${obstacle.message}`));
  return report([
    h("p.valid", {}, icon("check"), "Valid"),
    ...warnings.map((text) => h("p.caution", {}, text)),
  ]);
}

function withoutOwn() {
  if (served === null)
    return settings.grammarKind !== "none" && h("p.hint", {}, "Empty, so replies are not constrained.");
  return [
    h("p.hint", {}, "Replies follow the server's grammar unless you write your own."),
    h("pre.served", { tabIndex: 0 }, typeof served === "string" ? served : JSON.stringify(served, null, 2)),
  ];
}

function choose(kind) {
  change({ grammarKind: kind });
  draw();
}

function draw() {
  picker.value = settings.grammarKind;
  area.value = typed();
  byId("grammar-editor").hidden = settings.grammarKind === "none";
  showGrammarVerdict(null);
}

function report(status, { failed = false, line = null } = {}) {
  const numbers = area.value.split("\n").map((_, index) => `${index + 1}\n`);
  if (line === null) fill(gutter, numbers.join(""));
  else
    fill(
      gutter,
      numbers.slice(0, line - 1).join(""),
      h("mark", {}, String(line)),
      "\n",
      numbers.slice(line).join(""),
    );
  gutter.scrollTop = area.scrollTop;
  area.ariaInvalid = String(failed);
  fill(byId("grammar-status"), status);
  const state = byId("grammar-state");
  state.textContent = failed ? "has an error" : (activeGrammar()?.label ?? "none");
  state.classList.toggle("problem", failed);
}

area.onscroll = () => (gutter.scrollTop = area.scrollTop);
area.oninput = () => change({ grammarTexts: { [settings.grammarKind]: area.value } });
picker.onchange = () => choose(picker.value);
