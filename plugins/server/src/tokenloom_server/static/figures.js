// The line of figures under a reply, and what to say about how it ended.

import { h } from "./dom.js";
import { count, counted } from "./format.js";

export function figures({ tokens, stats, seed }) {
  if (!tokens?.length && !stats) return null;
  const from = (origin) => count(tokens.filter((token) => token.origin === origin).length);
  const item = (text, title = "") => h("li", { title }, text);
  const speed = stats?.decode_seconds > 0 && stats.output_tokens / stats.decode_seconds;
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
    seed != null && item(`seed ${seed}`),
  );
}

export function ending({ status, error, finishReason, complete, constrained }) {
  if (status === "failed") return h("p.failure", { role: "alert" }, error);
  const cause =
    (status === "stopped" && "Stopped.") ||
    (finishReason === "length" && "Cut off by max_tokens or the end of the context.") ||
    (complete === false && "Ended early.");
  return (
    cause && h("p.caution", {}, cause, constrained && !complete && " The text may not satisfy the grammar.")
  );
}
