// Under the message box: the grammar of the next reply, and what would make the server refuse it.

import { byId, fill, h, icon, iconButton } from "./dom.js";
import { activeGrammar, switchGrammarOff } from "./grammar-editor.js";
import { revealSection, showMistake } from "./panes.js";
import { checkSoon } from "./verdict.js";

export function showStatusLine(verdict) {
  const grammar = activeGrammar();
  const chip = byId("active-grammar");
  chip.hidden = grammar === null;
  // Drawn again under the pointer, a button would miss its click.
  if (grammar && chip.textContent !== grammar.label)
    fill(
      chip,
      h("button.quiet", { onclick: () => revealSection("grammar-section") }, icon("braces"), grammar.label),
      grammar.isOwn && iconButton("close", "Switch the grammar off", switchGrammarOff),
    );
  const objection = byId("objection");
  const { mistake, trouble } = verdict ?? {};
  objection.hidden = !(mistake ?? trouble);
  objection.textContent = (mistake ?? trouble)?.message ?? "";
  objection.onclick = () => (mistake ? showMistake(mistake) : checkSoon(0));
}
