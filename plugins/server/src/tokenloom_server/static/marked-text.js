// A text with its values marked. A mark is `{id, span, label, doubtful}`, and its span counts code points.

import { h } from "./dom.js";

/** Spans may overlap, so the text is cut wherever one starts or ends. Each piece knows its `start`. */
export function markedText(characters, marks) {
  const ends = marks.flatMap(({ span }) => span).filter((end) => end < characters.length);
  const cuts = [...new Set([0, characters.length, ...ends])].sort((a, b) => a - b);
  const labels = (some) => some.map(({ label }) => label).join(", ");
  const pieces = cuts.slice(1).map((end, index) => {
    const start = cuts[index];
    const words = characters.slice(start, end).join("");
    const owners = marks.filter(({ span }) => span[0] <= start && end <= span[1]);
    if (owners.length === 0) return h("span", { start }, words);
    const mark = h("mark", { start, title: labels(owners), ids: owners.map(({ id }) => id) }, words);
    const ending = owners.filter(({ span }) => span[1] === end);
    if (ending.length) mark.dataset.label = labels(ending);
    if (owners.some(({ doubtful }) => doubtful)) mark.className = "doubtful";
    return mark;
  });
  return h("div.marked", { dir: "auto" }, pieces);
}

/** Lights the marks of these ids and no others, and gives the first. */
export function light(container, ids) {
  const isLit = (mark) => mark.ids.some((id) => ids.includes(id));
  for (const mark of container.querySelectorAll("mark")) mark.classList.toggle("lit", isLit(mark));
  return container.querySelector("mark.lit");
}

export const reveal = (element) => element?.scrollIntoView({ block: "nearest", inline: "nearest" });
