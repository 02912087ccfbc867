// How far the review is, what the job is doing, and how accurate it has become.

import { byId, fill, h } from "../dom.js";
import { count, counted } from "../format.js";

const ACTIVITIES = {
  loading: "Loading the model…",
  learning: "Learning from your corrections…",
  reading: "Reading again",
};

const percent = (share) => (share == null ? "–" : `${Math.round(share * 100)}%`);
const range = (interval) =>
  interval?.[0] == null ? "" : `${percent(interval[0])} to ${percent(interval[1])}`;

export function table(headings, rows) {
  const row = ([name, ...cells]) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, name),
      cells.map((cell) => h("td", {}, cell)),
    );
  return h(
    "table",
    {},
    h(
      "tr",
      {},
      headings.map((name) => h("th", { scope: "col" }, name)),
    ),
    rows.map(row),
  );
}

export function showStatus(
  { total, reviewed, activity, reread, error, accuracy, history, not_found: lost },
  open,
) {
  fill(byId("count"), `${count(reviewed)} of ${count(total)} reviewed`);
  Object.assign(byId("done"), { max: total || 1, value: reviewed });
  const doing =
    activity === "reading"
      ? `${ACTIVITIES.reading}: ${reread.map(count).join(" of ")}`
      : ACTIVITIES[activity];
  const text = error ? `Not learning: ${error}` : (doing ?? "");
  Object.assign(byId("activity"), { textContent: text, title: text, className: error ? "problem" : "hint" });

  const points = history.filter(({ f1 }) => f1 != null);
  const figures = JSON.stringify([accuracy, points, lost, error]);
  if (figures === byId("accuracy").figures) return;
  byId("accuracy").figures = figures;
  fill(
    byId("show-accuracy"),
    points.length > 1 && curve(points),
    h("span", {}, "Accuracy"),
    h("b", {}, percent(accuracy?.f1)),
  );
  fill(
    byId("accuracy"),
    error && h("p.problem", {}, text),
    accuracy
      ? report(accuracy, points)
      : h("p", {}, "The figures come once you have confirmed a few documents."),
    lost.length > 0 && notFound(lost, open),
  );
}

function report(accuracy, points) {
  const { f1, precision, recall, unchecked, wanted_precision: wanted } = accuracy;
  const tile = (share, name, more) => h("div", {}, h("b", {}, percent(share)), name, h("p.hint", {}, more));
  const fields = Object.entries(accuracy.fields).map(([name, each]) => [
    h("bdi", {}, name),
    percent(each.f1),
    bar(each.precision, each.precision_interval),
    bar(each.recall, each.recall_interval),
  ]);
  const end = ({ f1, reviewed }) => h("span", {}, `${percent(f1)} after ${count(reviewed)}`);
  return [
    h(
      "div.tiles",
      {},
      tile(f1, "accuracy (F1)", `on ${counted(accuracy.documents, "document")}`),
      tile(precision, "of values are right", range(accuracy.precision_interval)),
      tile(recall, "of values are found", range(accuracy.recall_interval)),
      tile(unchecked, "can go unchecked", `if ${percent(wanted)} must be right`),
    ),
    points.length > 1 &&
      h("figure", {}, curve(points), h("figcaption.hint", {}, end(points[0]), end(points.at(-1)))),
    table(["Field", "F1", "Right (precision)", "Found (recall)"], fields),
  ];
}

function bar(share, interval) {
  const line = h("div.interval", { hidden: share == null });
  const [low, high] = interval ?? [];
  for (const [name, value] of Object.entries({ share, low, high }))
    line.style.setProperty(`--${name}`, value);
  return [`${percent(share)} `, h("span.hint", {}, range(interval)), line];
}

function curve(points) {
  const SVG = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(SVG, "svg");
  const [first, last] = [points[0].reviewed, points.at(-1).reviewed];
  const line = points
    .map(({ reviewed, f1 }) => `${(reviewed - first) / (last - first || 1)} ${1 - f1}`)
    .join("L");
  for (const [name, value] of Object.entries({
    viewBox: "0 0 1 1",
    preserveAspectRatio: "none",
    class: "curve",
    "aria-hidden": true,
  }))
    svg.setAttribute(name, value);
  for (const path of [`M0 1L${line}L1 1`, `M${line}`])
    svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", path);
  return svg;
}

function notFound(lost, open) {
  const link = ({ key, pointer, value }) =>
    h(
      "li",
      {},
      h("button.link", { onclick: () => (byId("accuracy-dialog").close(), open(key)) }, pointer.slice(1)),
      " ",
      h("bdi", {}, String(value)),
    );
  return [
    h("h3", {}, `${counted(lost.length, "confirmed value")} not found in the text`),
    h("p.hint", {}, "They are saved. Select their words, and the job learns from them too."),
    h("ul", {}, lost.slice(0, 100).map(link)),
  ];
}
