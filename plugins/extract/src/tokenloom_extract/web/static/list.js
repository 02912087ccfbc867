// The list of documents. The server searches it, and gives a part at a time.

import { byId, fill, h } from "../dom.js";
import { count } from "../format.js";
import { ask } from "./server.js";

const entries = byId("entries");
let latest = 0;

export function showList(drafts, open) {
  function entry([key, name, isReviewed, confidence]) {
    const state = drafts.includes(key) ? "Draft" : isReviewed ? "Reviewed" : "";
    const onclick = () => (byId("list-dialog").close(), open(key));
    const sure = confidence == null ? "" : `${Math.round(confidence * 100)}% sure`;
    return h(
      "button.quiet",
      { onclick },
      h("bdi", {}, name),
      h("span.badge", { className: state.toLowerCase() }, state || sure),
    );
  }

  async function load(start) {
    const request = ++latest;
    try {
      const found = await ask("list", {
        find: byId("find").value,
        only: byId("only").value,
        keys: drafts,
        start,
      });
      if (request !== latest) return;
      if (start === 0) fill(entries);
      entries.append(...found.entries.map(entry));
      if (start) entries.children[start]?.focus();
      fill(byId("listed"), `${count(entries.children.length)} of ${count(found.count)}`);
      byId("more").hidden = entries.children.length >= found.count;
    } catch (error) {
      fill(byId("listed"), error.message);
    }
  }

  byId("find").oninput = byId("only").onchange = () => load(0);
  byId("more").onclick = () => load(entries.children.length);
  byId("list-dialog").showModal();
  byId("find").select();
  load(0);
}

byId("list-dialog").onkeydown = (event) => {
  const stops = [byId("find"), ...entries.children];
  const [at, step] = [stops.indexOf(event.target), { ArrowUp: -1, ArrowDown: 1 }[event.key]];
  if (at < 0 || event.isComposing) return;
  if (step) stops[at + step]?.focus();
  else if (event.key === "Enter" && at === 0) stops[1]?.click();
  else return;
  event.preventDefault();
};
