// A document as text. Like the page view, it draws marks, and converts between offsets and the screen.

import { fill, h } from "../dom.js";
import { markedText } from "../marked-text.js";

export function textView(characters) {
  const element = h("div.paper");
  const pieces = () => [...element.firstChild.children];

  function position(offset, isEnd) {
    const piece = pieces().findLast(({ start }) => start < offset + !isEnd);
    return [piece.firstChild, characters.slice(piece.start, offset).join("").length];
  }

  return {
    element,
    draw: (marks) =>
      fill(element, characters.length ? markedText(characters, marks) : h("p.hint", {}, "No text was read.")),
    offsetAt(x, y) {
      const caret = document.caretPositionFromPoint?.(x, y) ?? document.caretRangeFromPoint?.(x, y);
      const node = caret?.offsetNode ?? caret?.startContainer;
      const start = node?.data && node.parentNode.start;
      return Number.isInteger(start)
        ? start + [...node.data.slice(0, caret.offset ?? caret.startOffset)].length
        : null;
    },
    rects([start, end]) {
      const range = new Range();
      range.setStart(...position(start, false));
      range.setEnd(...position(end, true));
      return [...range.getClientRects()].filter(({ width }) => width);
    },
  };
}
