// The request options of core and of every plugin, by group.

import { labelledControl, showRefusal } from "./controls.js";
import { byId, fill, h } from "./dom.js";
import { fieldsOf, valuesOf } from "./fields.js";
import { change, settings } from "./settings.js";

const NOT_OFFERED = new Set([
  // Other parts of the page set these.
  ...["grammar", "json_schema", "samplers", "drafter", "trace", "logprobs"],
  // The page shows no prompt's tokens, and each of its requests ends with the user's turn.
  ...["prompt_logprobs", "continue_final_message"],
]);
// Sampling keywords are the chain's options under other names, and the page sends no tools.
const HIDDEN_GROUPS = new Set(["sampling", "tools"]);
const MOST_USED = ["max_tokens", "seed", "stop"];
// How a description names the option's own default: "(-1)" at its end, or "if absent or -1".
const OWN_DEFAULT = / \([^()]*\)$|(?<=if) absent or/;

let groups = [];
let defaults = {};
/** The server's defaults that the other settings put out of force. */
let replaced = new Set();

export function showOptions(plugins) {
  defaults = plugins.defaults;
  replaced = new Set();
  groups = Object.entries(plugins.options)
    .map(([title, schema]) => ({ title, fields: offered(schema) }))
    .filter(({ title, fields }) => fields.length && !HIDDEN_GROUPS.has(title));
  allFields().find(({ name }) => name === "seed").description += ". 4294967295 is random, too";
  const search = allFields().find(({ name }) => name === "search");
  const searches = Object.keys(plugins.searches ?? {});
  if (search) search.description += `. Installed: ${searches.join(", ") || "none"}`;
  draw();
}

function offered(schema) {
  const rank = ({ name }) => (MOST_USED.includes(name) ? MOST_USED.indexOf(name) : MOST_USED.length);
  return fieldsOf(schema)
    .filter(({ name }) => !NOT_OFFERED.has(name))
    .sort((one, other) => rank(one) - rank(other));
}

export const optionFields = () => valuesOf(allFields(), settings.options, "Options", "options-section");

/** What holds for a request that leaves the option out, if the server's flags have set it. */
export const serverDefault = (name) => (replaced.has(name) ? undefined : defaults[name]);

export function showOptionsVerdict(verdict) {
  const { mistake, options } = verdict ?? {};
  for (const field of allFields()) {
    if (options && field.name in defaults && replaced.has(field.name) === options.includes(field.name)) {
      if (!replaced.delete(field.name)) replaced.add(field.name);
      if (!field.element.contains(document.activeElement)) field.element.replaceWith(controlOf(field));
    }
    showRefusal(field.element, mistake?.field === field.name ? mistake.message : "");
  }
}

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
  const served = serverDefault(field.name);
  const description =
    served === undefined
      ? field.description
      : [field.description?.replace(OWN_DEFAULT, ""), `This server's default: ${JSON.stringify(served)}`]
          .filter(Boolean)
          .join(". ");
  field.element = labelledControl(
    { ...field, description },
    {
      label: field.name,
      text: settings.options[field.name] ?? "",
      fallback: served ?? field.default,
      onchange(text) {
        change({ options: { [field.name]: text } });
        drawState();
      },
    },
  );
  return field.element;
}

byId("reset-options").onclick = () => {
  change({ options: Object.fromEntries(Object.keys(settings.options).map((name) => [name, ""])) });
  draw();
};
