// The left half: the open document as pages or as text, with the form's values marked.

import { byId, fill } from "../dom.js";
import { light, reveal } from "../marked-text.js";
import { pageView } from "./page-view.js";
import { textView } from "./text-view.js";
import { wordsIn } from "./words.js";

const PATIENCE_MS = 700;

let open = null;
let prefersText = false;
let marked = { marks: [], active: null };

export const shown = () => ({ ...open, view: (!prefersText && open.pages) || open.text });

/** Pages that take long, as with OCR, come later, and the text is shown until then. */
export async function prepared({ key, text, hasPages }) {
  const characters = [...text];
  const made = { characters, words: wordsIn(text), text: textView(characters), problem: "" };
  if (!hasPages) return made;
  made.problem = "Drawing the page…";
  const drawn = pageView(key)
    .then((pages) => Object.assign(made, { pages, problem: "" }))
    .catch((error) => (made.problem = `No picture: ${error.message}`))
    .then(() => made === open && showView());
  await Promise.race([drawn, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS))]);
  return made;
}

export function showDocument(made) {
  [open, marked] = [made, { marks: [], active: null }];
  showView();
}

function showView() {
  const { view, pages, problem } = shown();
  fill(byId("view"), view.element);
  fill(byId("cursor"));
  fill(byId("pages-problem"), problem);
  fill(byId("switch-view"), view === pages ? "Show text" : "Show page").hidden = !pages;
  byId("zoom").hidden = view !== pages;
  byId("viewer").scrollTo(0, 0);
  view.draw(marked.marks);
  reveal(light(byId("view"), [marked.active]));
}

export function showMarks(marks, active) {
  const isSame = JSON.stringify(marks) === JSON.stringify(marked.marks);
  if (!isSame) shown().view.draw(marks);
  const first = light(byId("view"), [active]);
  if (active !== marked.active) reveal(first);
  marked = { marks, active };
}

byId("switch-view").onclick = () => {
  prefersText = !prefersText;
  showView();
};
byId("zoom").onclick = () => {
  byId("zoom").ariaPressed = String(byId("viewer").classList.toggle("enlarged"));
  showView();
};
