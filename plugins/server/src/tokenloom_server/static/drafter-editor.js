import { labelledControl, showObjection } from "./controls.js";
import { byId, fill, h } from "./dom.js";
import { fieldsOf, specOf, valuesOf } from "./fields.js";
import { change, settings } from "./settings.js";

const picker = byId("drafter");
let schemas = {};
let served = "";

export function showDrafters(plugins) {
  schemas = plugins.drafters;
  served = plugins.defaults.drafter ?? "none";
  const names = new Set(["none", ...Object.keys(schemas), settings.drafterName ?? "none"]);
  fill(
    picker,
    new Option(`Server's default (${served})`, ""),
    [...names].map((name) => new Option(name)),
  );
  picker.value = settings.drafterName ?? "";
  draw();
}

export function showDrafterVerdict(verdict) {
  picker.ariaInvalid = String(showObjection(verdict, "drafter", "drafter-objection") !== "");
}

const chosen = () => ({
  name: settings.drafterName,
  texts: settings.drafterTexts[settings.drafterName] ?? {},
});

export function drafterFields() {
  const { name, texts } = chosen();
  if (name === null) return {};
  return { drafter: specOf(name, valuesOf(fieldsOf(schemas[name]), texts, name, "drafter-section")) };
}

function draw() {
  const { name, texts } = chosen();
  const controlOf = (field) =>
    labelledControl(field, {
      label: `${name} ${field.name}`,
      text: texts[field.name] ?? "",
      fallback: field.default,
      onchange: (text) => change({ drafterTexts: { [name]: { [field.name]: text } } }),
    });
  const about =
    schemas[name]?.description ?? "A drafter guesses tokens ahead. It changes the speed, not the answer.";
  byId("drafter-state").textContent = name ?? served;
  fill(byId("drafter-options"), h("p.hint", {}, about), fieldsOf(schemas[name]).map(controlOf));
}

picker.onchange = () => {
  change({ drafterName: picker.value || null });
  draw();
};
