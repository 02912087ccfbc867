// The request options of core and of every plugin, by group.

import { labelledControl } from "./controls.js";
import { byId, fill, h } from "./dom.js";
import { fieldsOf, valuesOf } from "./fields.js";
import { change, settings } from "./settings.js";

// Other parts of the page set these.
const TAKEN = new Set(["grammar", "json_schema", "samplers", "drafter", "trace", "logprobs"]);
// Sampling keywords are the chain's options under other names, and the page sends no tools.
const HIDDEN_GROUPS = new Set(["sampling", "tools"]);
const MOST_USED = ["max_tokens", "seed", "stop"];

let groups = [];
let defaults = {};

export function showOptions(plugins) {
  defaults = plugins.defaults;
  groups = Object.entries(plugins.options)
    .map(([title, schema]) => ({ title, fields: offered(schema) }))
    .filter(({ title, fields }) => fields.length && !HIDDEN_GROUPS.has(title));
  draw();
}

function offered(schema) {
  const rank = ({ name }) => (MOST_USED.includes(name) ? MOST_USED.indexOf(name) : MOST_USED.length);
  return fieldsOf(schema)
    .filter(({ name }) => !TAKEN.has(name))
    .sort((one, other) => rank(one) - rank(other));
}

export const optionFields = () => valuesOf(allFields(), settings.options, "Options", "options-section");

const allFields = () => groups.flatMap((group) => group.fields);
const isSet = (field) => Boolean(settings.options[field.name]);

function draw() {
  const section = ({ title, fields }, index) =>
    h(
      "details.group",
      { open: index === 0 || fields.some(isSet) },
      h("summary", {}, title),
      fields.map(controlOf),
    );
  fill(byId("options"), groups.map(section));
  drawState();
}

function drawState() {
  const set = allFields().filter(isSet);
  byId("options-state").textContent = set.map((field) => field.name).join(", ");
  byId("reset-options").disabled = set.length === 0;
}

function controlOf(field) {
  return labelledControl(field, {
    label: field.name,
    text: settings.options[field.name] ?? "",
    fallback: defaults[field.name] ?? field.default,
    onchange(text) {
      change({ options: { ...settings.options, [field.name]: text } });
      drawState();
    },
  });
}

byId("reset-options").onclick = () => {
  change({ options: {} });
  draw();
};
