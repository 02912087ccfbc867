// Under a reply: its figures, how it ended, and what plugins noted about it.

import { h } from "./dom.js";
import { count, counted, percent, probability } from "./format.js";
import { neverBegan, RANDOM_SEED } from "./request.js";

const LEFT_OUT = "Until it has a reply, the message above is left out of later requests.";

/** The prompt's pass gives every token up to the first that is sampled, so those are not counted. */
function speedOf(tokens, stats) {
  if (!stats?.passes) return 0;
  const first = tokens.findIndex((token) => token.origin === "sampled");
  return first < 0 ? 0 : (tokens.length - first - 1) / stats.decode_seconds;
}

export function figures({ tokens, stats, seed }) {
  if (!tokens?.length && !stats) return null;
  const from = (origin) => count(tokens.filter((token) => token.origin === origin).length);
  const item = (text, title = "") => h("li", { title }, text);
  const speed = speedOf(tokens, stats);
  return h(
    "ul.figures",
    { ariaLabel: "Figures" },
    item(counted(tokens.length, "token")),
    speed > 0 && item(`${speed.toFixed(1)} tokens/s`, "After the prompt's pass"),
    item(`${from("forced")} forced`),
    item(`${from("drafted")} drafted`, stats && `Confirmed, of ${counted(stats.drafted, "guessed token")}`),
    stats &&
      item(
        `${count(stats.passes)} ${stats.passes === 1 ? "pass" : "passes"}`,
        "Model passes after the prompt's",
      ),
    stats &&
      item(`prompt ${count(stats.prompt_tokens)}`, `${count(stats.cached_tokens)} of its tokens were cached`),
    seed != null && seed !== RANDOM_SEED && item(`seed ${seed}`),
  );
}

export function ending(reply) {
  const { status, error, finishReason, complete, constrained } = reply;
  if (neverBegan(reply)) return h("p.failure", { role: "alert" }, `${error}\n${LEFT_OUT}`);
  if (status === "failed") return h("p.failure", { role: "alert" }, error);
  const cause =
    (status === "stopped" && "Stopped.") ||
    (finishReason === "length" && "Cut off by max_tokens or the end of the context.") ||
    (complete === false && "Ended early.");
  return (
    cause && h("p.caution", {}, cause, constrained && !complete && " The text may not satisfy the grammar.")
  );
}

export function notes({ notes: { confidence, ...others } = {} }) {
  const note = ([name, value]) =>
    h(
      "details.note",
      {},
      h("summary", {}, name),
      h("pre", {}, typeof value === "string" ? value : JSON.stringify(value, null, 2)),
    );
  return [confidence && confidenceTable(confidence), ...Object.entries(others).map(note)];
}

function confidenceTable(fields) {
  const row = ([pointer, { logprob, allowed_mass, doubtful }]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, pointer || "the whole"),
      h("td", {}, percent(probability(logprob))),
      h(doubtful ? "td.caution" : "td", {}, percent(allowed_mass), doubtful && ", overruled"),
    );
  const headings = ["Field", "Model", "Allowed"].map((title) => h("th", { scope: "col" }, title));
  return h(
    "table.confidence",
    { ariaLabel: "Confidence" },
    h("thead", {}, h("tr", {}, headings)),
    h("tbody", {}, Object.entries(fields).map(row)),
  );
}
