// The request options of core and of every plugin, by group.

import { labelledControl } from "./controls.js";
import { byId, fill, h } from "./dom.js";
import { fieldsOf, valuesOf } from "./fields.js";
import { change, settings } from "./settings.js";

// Other parts of the page set these.
const TAKEN = new Set(["grammar", "json_schema", "samplers", "drafter", "trace", "logprobs"]);
// These keywords are the chain's options under other names, and a request may not give both.
const CHAIN_GROUP = "sampling";

let groups = [];
let defaults = {};

export function showOptions(plugins) {
  defaults = plugins.defaults;
  groups = Object.entries(plugins.options)
    .map(([title, schema]) => ({ title, fields: fieldsOf(schema).filter((field) => !TAKEN.has(field.name)) }))
    .filter(({ title, fields }) => fields.length && title !== CHAIN_GROUP);
  draw();
}

export const optionFields = () => valuesOf(allFields(), settings.options, "Options", "options-section");

const allFields = () => groups.flatMap((group) => group.fields);
const isSet = (field) => Boolean(settings.options[field.name]);

function draw() {
  const section = ({ title, fields }, index) =>
    h("details.group", { open: index === 0 || fields.some(isSet) }, h("summary", {}, title), fields.map(controlOf));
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
