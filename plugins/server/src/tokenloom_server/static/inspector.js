// One token: where it came from, what else it could have been, and what each stage removed.

import { byId, fill, h } from "./dom.js";
import { count, percent, probability, visible } from "./format.js";

const ORIGINS = {
  sampled: "Drawn from what the chain left.",
  forced: "The only way on, so it was written without asking the model. It has no alternatives.",
  drafted: "Guessed ahead, then confirmed by the same draw as any other token.",
};

const panel = byId("inspector");
let shown = null;

/** Shows a reply's token. Unless `opens`, only an inspector that is already open follows. */
export function inspect(body, index, opens) {
  if ((!opens && !shown) || !body.tokens[index]) return;
  shown?.span?.removeAttribute("aria-current");
  panel.hidden = false;
  shown = { body, index, span: body.reveal(index) };
  shown.span?.setAttribute("aria-current", "true");
  byId("inspector-title").textContent = `Token ${count(index + 1)}`;
  const mask = body.message.constrained ? "grammar" : "chat format";
  fill(byId("inspection"), describe(body.tokens[index], mask));
}

/** Returns whether it was open. */
export function closeInspector() {
  if (!shown) return false;
  shown.span?.removeAttribute("aria-current");
  if (panel.contains(document.activeElement)) shown.span?.focus();
  panel.hidden = true;
  shown = null;
  return true;
}

export function closeIfGone() {
  if (shown && !shown.body.element.isConnected) closeInspector();
}

function describe(token, mask) {
  const head = h(
    "div.subject",
    {},
    h(`code.token.${token.origin}`, {}, visible(token.piece)),
    h("p", {}, h("strong", {}, token.origin), ` · id ${token.token}`),
  );
  const about = [head, h("p.hint", {}, ORIGINS[token.origin])];
  if (token.origin === "forced") return about;
  if (!token.trace)
    return [
      ...about,
      chances(token),
      h("p.hint", {}, "Turn on “Trace each token” under Options to see more."),
    ];
  const trace = token.trace.map((cut) => (cut.stage === "grammar" ? { ...cut, stage: mask } : cut));
  return [...about, chances(token), alternatives({ ...token, trace }), stages(trace)];
}

function chances({ logprob, chain_logprob, allowed_mass, trace }) {
  const figure = (name, share, title) => h("div", { title }, h("dt", {}, name), h("dd", {}, percent(share)));
  const masked = trace?.some((cut) => cut.stage === "grammar");
  return h(
    "dl.chances",
    {},
    figure("Model", probability(logprob), "The model's own probability for this token"),
    chain_logprob != null && figure("After chain", probability(chain_logprob), "Its probability in the draw"),
    masked && figure("Allowed", allowed_mass, "The model's probability for all that was allowed"),
  );
}

function alternatives(token) {
  const own = { token: token.token, text: token.piece };
  const byToken = (list, logprob) =>
    new Map([...(list ?? []), { ...own, logprob }].map((each) => [each.token, each]));
  const before = byToken(token.top, token.logprob);
  const after = byToken(token.chain_top, token.chain_logprob);
  // Only the likeliest are reported, so a token's absence means removal only if all that were left are listed.
  const allListed = token.trace.at(-1)?.after <= after.size;

  function fate(id) {
    if (after.has(id)) return share(after.get(id));
    const cut = token.trace.find(({ removed }) => removed.some((each) => each.token === id));
    if (cut) return h("td.gone", {}, `cut by ${cut.stage}`);
    return allListed ? h("td.gone", {}, "cut") : unlisted();
  }
  const row = ({ token: id, text }) =>
    h(
      id === token.token ? "tr.chosen" : "tr",
      {},
      h(
        "th",
        { scope: "row" },
        h("code", { title: `id ${id}` }, visible(text)),
        id === token.token && h("span.unseen", {}, " (chosen)"),
      ),
      before.has(id) ? share(before.get(id)) : unlisted(),
      fate(id),
    );
  const headings = ["Token", "Model", "After chain"].map((title) => h("th", { scope: "col" }, title));
  const rows = [...new Map([...before, ...after]).values()].map(row);
  const table = h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows));
  return h("section.alternatives", {}, h("h3", {}, "Alternatives"), table);
}

const unlisted = () => h("td.unlisted", { title: "Not among the likeliest, so not reported" }, "–");

function share({ logprob }) {
  const cell = h("td.share", {}, percent(probability(logprob)));
  cell.style.setProperty("--share", probability(logprob));
  return cell;
}

function stages(trace) {
  const cuts = trace.length ? h("ol", {}, trace.map(stage)) : h("p.hint", {}, "No stage was active.");
  return h("section.cuts", {}, h("h3", {}, "What each stage removed"), cuts);
}

function stage({ stage: name, before, after, removed_mass, removed, kept }) {
  const chip = ({ text, logprob }) =>
    h("li", {}, h("code", {}, visible(text)), percent(probability(logprob)));
  const cuts = after < before;
  return h(
    "li.cut",
    {},
    h("header", {}, h("h4", {}, name), h("span.counts", {}, `${count(before)} → ${count(after)}`)),
    h(
      "p.hint",
      {},
      cuts ? `Removed ${percent(removed_mass)} of the probability` : "Removed nothing. The likeliest now:",
    ),
    cuts
      ? h("ul.chips.removed", { ariaLabel: "The likeliest removed" }, removed.map(chip))
      : h("ul.chips", { ariaLabel: "The likeliest left" }, kept.map(chip)),
  );
}

byId("previous-token").onclick = () => inspect(shown.body, shown.index - 1);
byId("next-token").onclick = () => inspect(shown.body, shown.index + 1);
byId("close-inspector").onclick = closeInspector;
