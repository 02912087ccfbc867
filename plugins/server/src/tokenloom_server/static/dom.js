// Elements are built from nodes and strings, never from markup, so any text stays text.

const ICONS = {
  braces: "M9 4H8a2 2 0 00-2 2v4l-2 2 2 2v4a2 2 0 002 2h1M15 4h1a2 2 0 012 2v4l2 2-2 2v4a2 2 0 01-2 2h-1",
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  check: "M5 12.5l4.5 4.5L19 7.5",
  clock: "M12 3a9 9 0 100 18 9 9 0 000-18zM12 7.5V12l3 2",
  close: "M6 6l12 12M18 6L6 18",
  code: "M8 7l-5 5 5 5M16 7l5 5-5 5",
  contrast: "M12 3a9 9 0 100 18 9 9 0 000-18zM12 3v18M12 8h8M12 12h9M12 16h8",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  down: "M12 5v14M6 13l6 6 6-6",
  edit: "M4 20l1-5L16 4l4 4L9 19zM13.5 6.5l4 4",
  keys: "M3 6h18v12H3zM7 10h.01M12 10h.01M17 10h.01M8 14h8",
  left: "M15 6l-6 6 6 6",
  list: "M9 6h11M9 12h11M9 18h11M4 6h.01M4 12h.01M4 18h.01",
  marker: "M4 5h16M4 19h16M4 12h3M11 9.5h9v5h-9z",
  plus: "M12 5v14M5 12h14",
  redo: "M19.5 14a8 8 0 11-1.5-7l2 2M20 4v5h-5",
  right: "M9 6l6 6-6 6",
  sliders: "M4 7h16M4 17h16M9 4v6M15 14v6",
  stop: "M7 7h10v10H7z",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  undo: "M9 5L4 10l5 5M4 10h11a5 5 0 010 10h-3",
  up: "M12 19V5M6 11l6-6 6 6",
  zoom: "M11 4a7 7 0 100 14 7 7 0 000-14zM16 16l5 5M8 11h6M11 8v6",
};
const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

/** `h("p.hint", {title}, "text", child)`. Children that are null, undefined or false are left out. */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  if (classes.length) element.classList.add(...classes);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", ICONS[name]);
  return svg;
}

export function iconButton(name, label, onclick, properties) {
  return h("button.quiet.icon", { ariaLabel: label, title: label, onclick, ...properties }, icon(name));
}

/** Gives the page's `data-icon` elements their icons, and has its `data-closes` buttons close their dialogs. */
export function equip() {
  for (const element of document.querySelectorAll("[data-icon]")) element.prepend(icon(element.dataset.icon));
  for (const button of document.querySelectorAll("[data-closes]"))
    button.onclick = () => button.closest("dialog").close();
}

/** For a button that gives its place to another, which the second half of a double click would press. */
export const singleClick = (handler) => (event) =>
  event.detail > 1 ? event.preventDefault() : handler(event);

export function focusLabelled(container, label) {
  [...container.querySelectorAll("[aria-label]")].find((each) => each.ariaLabel === label)?.focus();
}

export function announce(text) {
  byId("announcer").textContent = text;
}

export function notify(text, retry) {
  const notice = byId("notice");
  const action = retry
    ? h("button", { onclick: retry }, "Try again")
    : iconButton("close", "Dismiss", dismiss);
  fill(notice, h("p", {}, text), action).hidden = false;
}

export function dismiss() {
  byId("notice").hidden = true;
}

export async function copy(text, button) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // A server reached by plain HTTP from another machine gets no clipboard API.
    const area = h("textarea.unseen", { value: text });
    button.after(area);
    area.select();
    document.execCommand("copy");
    area.remove();
    button.focus();
  }
  announce("Copied");
  button.querySelector("svg").replaceWith(icon("check"));
  setTimeout(() => button.querySelector("svg").replaceWith(icon("copy")), 1200);
}

/** Whether a key belongs to an input method. Safari ends the composition first, and leaves only the code. */
export const isComposing = (event) => event.isComposing || event.keyCode === 229;

/** Enter submits and Shift+Enter breaks the line. A touch keyboard has no Shift+Enter, so there it never submits. */
export function submitOnEnter(area) {
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
    if (matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    area.form.requestSubmit();
  });
}
