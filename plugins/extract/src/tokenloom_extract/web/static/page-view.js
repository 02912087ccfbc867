// A document as the pictures of its pages. Each page is fetched when it comes near the screen.

import { byId, fill, h } from "../dom.js";
import { ask } from "./server.js";
import { distance, indexAt } from "./words.js";

export async function pageView(key) {
  const [words, first] = await Promise.all([ask("words", { key }), ask("page", { key })]);
  const pages = Array.from({ length: first.pages }, (_, index) =>
    h("div.page", { number: index + 1 }, h("img", { alt: `Page ${index + 1}`, draggable: false }), h("div")),
  );

  function size(page, { width, height }) {
    page.size = { width, height };
    for (const [name, value] of Object.entries(page.size)) page.style.setProperty(`--${name}`, value);
  }
  async function load({ target: page, isIntersecting }) {
    if (!isIntersecting) return;
    nearby.unobserve(page);
    try {
      const picture = await ask("page", { key, page: page.number });
      size(page, picture);
      page.firstChild.src = picture.url;
    } catch (error) {
      page.firstChild.alt += `: ${error.message}`;
    }
  }
  const nearby = new IntersectionObserver((all) => all.forEach(load), {
    root: byId("viewer"),
    rootMargin: "50%",
  });
  for (const page of pages) size(page, first);
  for (const page of pages.slice(1)) nearby.observe(page);
  pages[0].firstChild.src = first.url;

  /** One box for each line. A part of a word gets its share of the word's width. */
  function boxes([start, end]) {
    const lines = [];
    for (let index = indexAt(words, start); words[index]?.[0] < end; index++) {
      const [from, to, number, x, top, xEnd, bottom] = words[index];
      const at = (offset) => x + ((xEnd - x) * (offset - from)) / (to - from);
      const box = {
        page: pages[number - 1],
        left: at(Math.max(start, from)),
        top,
        right: at(Math.min(end, to)),
        bottom,
      };
      const line = lines.at(-1);
      const middle = (top + bottom) / 2;
      if (line?.page === box.page && line.top < middle && middle < line.bottom && line.left < box.left)
        Object.assign(line, {
          right: box.right,
          top: Math.min(line.top, top),
          bottom: Math.max(line.bottom, bottom),
        });
      else lines.push(box);
    }
    return lines;
  }

  function frame(page) {
    const { x, y, width } = page.getBoundingClientRect();
    return { x, y, scale: width / page.size.width };
  }

  return {
    element: h("div.pages", {}, pages),
    draw(marks) {
      for (const page of pages) fill(page.lastChild);
      for (const { id, span, label, doubtful } of marks) {
        for (const { page, ...sides } of boxes(span)) {
          const mark = h("mark", { ids: [id], title: label, className: doubtful ? "doubtful" : "" });
          for (const [name, value] of Object.entries(sides)) mark.style.setProperty(`--${name}`, value);
          page.lastChild.append(mark);
        }
      }
    },
    offsetAt(clientX, clientY) {
      const page = pages.find((each) => each.getBoundingClientRect().bottom > clientY) ?? pages.at(-1);
      const origin = frame(page);
      const [x, y] = [(clientX - origin.x) / origin.scale, (clientY - origin.y) / origin.scale];
      let [nearest, offset] = [Infinity, null];
      for (const [start, end, number, left, top, right, bottom] of words) {
        const away = number === page.number ? distance({ left, top, right, bottom }, x, y) : Infinity;
        const share = Math.min(Math.max((x - left) / (right - left) || 0, 0), 0.999);
        if (away < nearest) [nearest, offset] = [away, start + Math.floor(share * (end - start))];
      }
      return offset;
    },
    rects: (span) =>
      boxes(span).map(({ page, left, top, right, bottom }) => {
        const { x, y, scale } = frame(page);
        return new DOMRect(x + left * scale, y + top * scale, (right - left) * scale, (bottom - top) * scale);
      }),
  };
}
