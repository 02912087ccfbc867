// The sampler chain. Nothing here knows a stage by name: all comes from the server's schemas.

import { control, labelledControl, showObjection } from "./controls.js";
import { announce, byId, fill, h, icon, iconButton, singleClick } from "./dom.js";
import { fieldsOf, specOf, textOf, valuesOf } from "./fields.js";
import { counted } from "./format.js";
import { change, SettingError, settings } from "./settings.js";

const list = byId("chain");
const expanded = new WeakSet();
let schemas = {};
let serverChain = [];
let stages = [];

export function showChain(plugins) {
  schemas = plugins.samplers;
  serverChain = plugins.defaults.chain;
  const names = Object.keys(schemas).sort();
  const options = names.map((name) => h("option", { title: schemas[name].description ?? "" }, name));
  fill(byId("new-stage"), new Option("Choose a stage…", ""), options);
  byId("add-stage").disabled = true;
  load();
}

export function showChainVerdict(verdict) {
  const words = showObjection(verdict, "samplers", "chain-objection").split(/\W+/);
  const culprit = words.find((word) => stages.some(({ name, on }) => on && name === word));
  for (const label of list.querySelectorAll(".name"))
    label.ariaInvalid = String(label.textContent === culprit);
}

/** No field while the chain is the server's own. */
export function chainFields() {
  if (settings.chain === null) return {};
  return {
    samplers: stages
      .filter((stage) => stage.on)
      .map(specOfStage)
      .join(","),
  };
}

function specOfStage({ name, texts }) {
  if (!Object.hasOwn(schemas, name)) {
    throw new SettingError(`The stage ${name} is not installed on this server.`, "chain-section");
  }
  const fields = fieldsOf(schemas[name]);
  const values = valuesOf(fields, texts, name, "chain-section");
  // The model file may carry other defaults than the schema, so only what both agree on is left out.
  const served = serverChain.find((stage) => stage.name === name)?.options ?? {};
  for (const field of fields.slice(1)) {
    const candidates = [values[field.name], served[field.name] ?? field.default];
    if (candidates.every((value) => textOf(field, value) === textOf(field, field.default)))
      delete values[field.name];
  }
  return specOf(name, values);
}

function newStage({ name, options = {} }) {
  const text = (field) => [field.name, textOf(field, options[field.name] ?? field.default)];
  return { name, on: true, texts: Object.fromEntries(fieldsOf(schemas[name]).map(text)) };
}

function load() {
  stages = settings.chain ?? serverChain.map(newStage);
  draw();
}

function save() {
  change({ chain: stages });
  drawState();
}

function drawState() {
  const own = settings.chain !== null;
  byId("chain-state").textContent = own
    ? counted(stages.filter((stage) => stage.on).length, "stage")
    : "server's default";
  byId("reset-chain").disabled = !own;
}

/** Afterwards the focus is on the control called `part` in the row at `index`. */
function draw(index, part) {
  fill(list, stages.map(row));
  drawState();
  if (part) (list.children[index]?.querySelector(`[name=${part}]`) ?? byId("new-stage")).focus();
}

function row(stage, index) {
  const { name } = stage;
  const fields = fieldsOf(schemas[name]);
  const open = expanded.has(stage);
  const setup = (field) => ({
    label: `${name} ${field.name}`,
    text: stage.texts[field.name] ?? "",
    fallback: field.default,
    onchange(text) {
      stage.texts[field.name] = text;
      save();
    },
  });
  const quick = !open && fields[0]?.kind === "number" ? control(fields[0], setup(fields[0])) : null;
  if (quick) quick.input.title = fields[0].name;

  function toggle() {
    if (!expanded.delete(stage)) expanded.add(stage);
    draw(index, "expand");
  }
  function switchOnOrOff(event) {
    stage.on = event.target.checked;
    save();
  }
  function remove() {
    stages.splice(index, 1);
    save();
    draw(index, "remove");
  }
  function mover(direction, target) {
    const possible = target >= 0 && target < stages.length;
    const move = () => {
      stages.splice(target, 0, ...stages.splice(index, 1));
      save();
      draw(target, direction);
      announce(`${name} is now stage ${target + 1} of ${stages.length}`);
    };
    const state = { name: direction, ariaDisabled: String(!possible) };
    return iconButton(direction, `Move ${name} ${direction}`, possible ? singleClick(move) : null, state);
  }

  const description = schemas[name]?.description ?? "";
  const disclosure = { name: "expand", title: description, ariaExpanded: String(open), onclick: toggle };
  return h(
    "li.stage",
    {},
    h(
      "div.head",
      {},
      h("input", { type: "checkbox", checked: stage.on, ariaLabel: `Use ${name}`, onchange: switchOnOrOff }),
      h("button.quiet.name", disclosure, h("span", {}, name), icon("right")),
      quick?.input,
      mover("up", index - 1),
      mover("down", index + 1),
      iconButton("close", `Remove ${name}`, singleClick(remove), { name: "remove" }),
    ),
    quick?.problem,
    !Object.hasOwn(schemas, name) && h("p.problem", {}, "Not installed on this server"),
    open &&
      h(
        "div.body",
        {},
        h("p.hint", {}, description),
        fields.map((field) => labelledControl(field, setup(field))),
      ),
  );
}

byId("new-stage").onchange = (event) => (byId("add-stage").disabled = event.target.value === "");

byId("add-stage").onclick = () => {
  const stage = newStage({ name: byId("new-stage").value });
  expanded.add(stage);
  stages.push(stage);
  byId("new-stage").value = "";
  byId("add-stage").disabled = true;
  save();
  draw(stages.length - 1, "expand");
};

byId("reset-chain").onclick = () => {
  change({ chain: null });
  load();
  byId("new-stage").focus();
};
