// Selects whole words of a view, by mouse, touch or keys. It is the same for a text and for a page.

import { announce, byId, fill, h } from "../dom.js";
import { reveal } from "../marked-text.js";
import { distance, indexAt } from "./words.js";

const REACH = 14;
const DOUBLE_CLICK_MS = 400;
const TYPING_PAUSE_MS = 1000;
const MOST_WORDS_IN_A_LINE = 300;

const viewer = byId("viewer");

/**
 * `shown()` gives the `view`, its `words` and `characters`, and the active field's `span`.
 * `take(span)` is called with a selection, and `leave()` when the keys are done.
 */
export function pickWords(shown, take, leave) {
  let anchor = 0;
  let head = 0;
  let press = null;
  let lastPress = null;
  let typed = { text: "", at: 0 };

  const spanOf = (first, last) => [
    shown().words[Math.min(first, last)][0],
    shown().words[Math.max(first, last)][1],
  ];
  const rectOf = (index) => shown().words[index] && shown().view.rects(shown().words[index])[0];
  const textOf = (span) =>
    shown()
      .characters.slice(...span)
      .join("");

  function outline(span, className = "") {
    const origin = byId("sheet").getBoundingClientRect();
    const boxes = (span ? shown().view.rects(span) : []).map(({ x, y, width, height }) => {
      const box = h("div", { className });
      const sides = { left: x - origin.x, top: y - origin.y, width, height };
      for (const [name, value] of Object.entries(sides)) box.style[name] = `${value}px`;
      return box;
    });
    fill(byId("cursor"), boxes);
    return boxes;
  }

  function wordAt({ clientX: x, clientY: y }, reach = REACH) {
    const offset = shown().view.offsetAt(x, y);
    if (offset === null) return undefined;
    const after = indexAt(shown().words, offset);
    const away = (index) => (rectOf(index) ? distance(rectOf(index), x, y) : Infinity);
    const nearest = away(after - 1) < away(after) ? after - 1 : after;
    return away(nearest) < reach ? nearest : undefined;
  }

  /** Shift, or a tap beside the last tap's words, adds to what the field has. */
  function startOf(word, { shiftKey, pointerType }) {
    const { words, span } = shown();
    if (!span) return word;
    const [first, last] = [indexAt(words, span[0]), indexAt(words, span[1] - 1)];
    const isBeside = String(span) === String(lastPress?.span) && (word === first - 1 || word === last + 1);
    if (!shiftKey && !(pointerType === "touch" && isBeside)) return word;
    return word < first ? last : first;
  }

  byId("sheet").onpointerdown = (event) => {
    // The first click may have moved the text, so a second would take another word.
    const isSecond =
      event.timeStamp - lastPress?.at < DOUBLE_CLICK_MS &&
      Math.hypot(event.x - lastPress.x, event.y - lastPress.y) < 4;
    const word = event.button || isSecond ? undefined : wordAt(event);
    if (word === undefined) return;
    [anchor, head] = [startOf(word, event), word];
    press = { at: event.timeStamp, x: event.x, y: event.y };
    byId("sheet").setPointerCapture(event.pointerId);
    outline(spanOf(anchor, head));
  };
  // The focus stays in the field, so that typing and Enter go on working.
  viewer.onmousedown = (event) => event.preventDefault();
  byId("sheet").onpointermove = (event) => {
    if (press) {
      head = wordAt(event, Infinity) ?? head;
      outline(spanOf(anchor, head));
    } else if (document.activeElement !== viewer) {
      outline(shown().words[wordAt(event)], "hovered");
    }
  };
  byId("sheet").onpointerup = () => {
    if (!press) return;
    [lastPress, press] = [{ ...press, span: spanOf(anchor, head) }, null];
    outline(null);
    take(lastPress.span);
  };
  byId("sheet").onpointercancel = byId("sheet").onpointerleave = () => {
    press = null;
    if (document.activeElement !== viewer) outline(null);
  };

  /** The word above or below the cursor. */
  function across(step) {
    const from = rectOf(head);
    let best = null;
    for (let index = head + step; from && Math.abs(index - head) < MOST_WORDS_IN_A_LINE; index += step) {
      const rect = rectOf(index);
      const isBeyond = (other) =>
        Math.abs(rect.y + rect.height / 2 - other.y - other.height / 2) >
        Math.max(rect.height, other.height) / 2;
      if (!rect || (best && isBeyond(best.rect))) break;
      const away = Math.abs(rect.x - from.x);
      if (isBeyond(from) && !(best?.away <= away)) best = { index, rect, away };
    }
    return best?.index ?? head;
  }

  /** Typing goes to the next word that starts so. */
  function sought({ key, timeStamp }) {
    const isMore = timeStamp - typed.at < TYPING_PAUSE_MS && typed.text !== "";
    typed = { text: (isMore ? typed.text : "") + key.toLowerCase(), at: timeStamp };
    const { words } = shown();
    const fits = ([start]) =>
      textOf([start, start + typed.text.length])
        .toLowerCase()
        .startsWith(typed.text);
    const later = words.findIndex((word, index) => index >= head + !isMore && fits(word));
    return [later, words.findIndex(fits), head].find((index) => index >= 0);
  }

  function showCursor() {
    if (shown().words.length === 0) return;
    reveal(outline(spanOf(anchor, head)).at(head < anchor ? 0 : -1));
    announce(textOf(spanOf(anchor, head)));
  }

  viewer.onfocus = () => {
    const { words, span } = shown();
    const within = (index) => Math.max(Math.min(index, words.length - 1), 0);
    [anchor, head] = (span ? [indexAt(words, span[0]), indexAt(words, span[1] - 1)] : [head, head]).map(
      within,
    );
    typed.text = "";
    showCursor();
  };
  viewer.onblur = () => outline(null);
  viewer.onkeydown = (event) => {
    const last = shown().words.length - 1;
    const moves = {
      ArrowLeft: () => Math.max(head - 1, 0),
      ArrowRight: () => Math.min(head + 1, last),
      ArrowUp: () => across(-1),
      ArrowDown: () => across(1),
      Home: () => 0,
      End: () => last,
    };
    const move = moves[event.key];
    if (event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape" || event.key === "Enter") {
      if (event.key === "Enter" && last >= 0) take(spanOf(anchor, head));
      leave();
    } else if (last >= 0 && (move || event.key.length === 1)) {
      head = move ? move() : sought(event);
      if (!move || !event.shiftKey) anchor = head;
      if (move) typed.text = "";
      showCursor();
    } else return;
    event.preventDefault();
  };
}
