// The settings pane: beside the chat on a wide screen, in its place on a narrow one.

import { byId, dismiss, notify } from "./dom.js";
import { change, settings } from "./settings.js";

const toggle = byId("toggle-settings");

/** Returns whether that changed anything. */
export function showSettings(open) {
  const changed = toggle.ariaExpanded !== String(open);
  toggle.ariaExpanded = String(open);
  byId("panes").classList.toggle("settings-open", open);
  return changed;
}

export function showMistake({ message, section }) {
  notify(message);
  if (byId("settings").offsetParent === null) showSettings(true);
  byId("settings").addEventListener("input", dismiss, { once: true, capture: true });
  const input = byId(section).querySelector("[aria-invalid=true]");
  for (let part = input ?? byId(section); part; part = part.parentElement.closest("details")) {
    if (part instanceof HTMLDetailsElement) part.open = true;
  }
  input?.focus();
}

toggle.onclick = () => showSettings(toggle.ariaExpanded !== "true");

for (const section of byId("settings").children) {
  section.open = settings.sections[section.id] ?? section.open;
  section.ontoggle = () => change({ sections: { ...settings.sections, [section.id]: section.open } });
}
