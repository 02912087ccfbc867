// The settings pane: beside the chat on a wide screen, in its place on a narrow one.

import { byId, dismiss, notify } from "./dom.js";
import { isTyping, onChange, prefer, preferences } from "./settings.js";

const toggle = byId("toggle-settings");
let noticed = null;

/** Returns whether that changed anything. */
export function showSettings(open) {
  const changed = toggle.ariaExpanded !== String(open);
  toggle.ariaExpanded = String(open);
  byId("panes").classList.toggle("settings-open", open);
  return changed;
}

export function showMistake({ message, section }) {
  notify(message);
  noticed = byId("notice").firstChild;
  if (section) revealSection(section);
}

/** Opens a section, at its first mistake if it has one. */
export function revealSection(id) {
  if (byId("settings").offsetParent === null) showSettings(true);
  const input = byId(id).querySelector("[aria-invalid=true]");
  for (let part = input ?? byId(id); part; part = part.parentElement.closest("details")) {
    if (part instanceof HTMLDetailsElement) part.open = true;
  }
  (input ?? byId(id).querySelector("summary")).focus();
}

onChange((changes) => noticed?.isConnected && !isTyping(changes) && dismiss());
toggle.onclick = () => showSettings(toggle.ariaExpanded !== "true");

for (const section of byId("settings").children) {
  section.open = preferences.sections[section.id] ?? section.open;
  section.ontoggle = () => prefer({ sections: { [section.id]: section.open } });
}
