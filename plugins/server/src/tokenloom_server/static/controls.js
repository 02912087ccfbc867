// The input for a field of any plugin.

import { byId, h } from "./dom.js";
import { textOf, valueOf } from "./fields.js";

const HINTS = { lines: "One a line. \\n is a line break, and \\t a tab.", json: "As JSON." };

let made = 0;

/** An input, and the line that shows what is wrong with it. A blank input stands for `fallback`. */
export function control(field, { label, text, fallback, onchange }) {
  const problem = h("p.problem", { id: `problem-${++made}` });
  const input = inputFor(field, textOf(field, fallback));
  Object.assign(input, { id: `field-${made}`, value: text, ariaLabel: label });
  input.setAttribute("aria-describedby", problem.id);

  function validate() {
    try {
      valueOf(field, input.value);
      problem.textContent = "";
    } catch (error) {
      problem.textContent = `${field.name} ${error.message}`;
    }
    input.ariaInvalid = String(problem.textContent !== "");
  }

  input.oninput = () => {
    validate();
    onchange(input.value);
  };
  validate();
  return { input, problem };
}

export function labelledControl(field, setup) {
  const { input, problem } = control(field, setup);
  const hint = [field.description, HINTS[field.kind]].filter(Boolean).join(". ");
  return h(
    input.tagName === "TEXTAREA" ? "div.field.tall" : "div.field",
    {},
    h("label", { htmlFor: input.id }, field.name),
    input,
    hint !== "" && h("p.hint", {}, hint),
    problem,
    h("p.problem.refusal"),
  );
}

/** Shows the server's objection to a labelled control, or with "" takes it away. */
export function showRefusal(element, message) {
  const [problem, refusal] = element.querySelectorAll(".problem");
  refusal.textContent = message;
  element.querySelector("[aria-invalid]").ariaInvalid = String(problem.textContent + message !== "");
}

/** Shows the server's objection to the request's `field` in the element `id`, and returns its text or "". */
export function showObjection(verdict, field, id) {
  return (byId(id).textContent = verdict?.mistake?.field === field ? verdict.mistake.message : "");
}

function inputFor(field, placeholder) {
  if (field.kind === "choice") {
    const choices = field.choices.map((choice) => new Option(textOf(field, choice)));
    return h("select", {}, new Option(placeholder ? `(${placeholder})` : "(default)", ""), choices);
  }
  const common = { placeholder, spellcheck: false, autocapitalize: "off", autocomplete: "off" };
  if (field.kind !== "number")
    return h("textarea", { ...common, dir: "auto", rows: field.kind === "lines" ? 2 : 1 });
  // A phone's number pad has no minus sign.
  return h("input", { ...common, inputMode: field.minimum >= 0 ? "decimal" : "text" });
}
