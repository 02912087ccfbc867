// Values that survive a reload.

import { notify } from "./dom.js";

const PREFIX = "tokenloom.";

/** `area` is localStorage, which all tabs share, or sessionStorage, which is this tab's own. */
export function read(area, name, absent = {}) {
  try {
    return JSON.parse(area.getItem(PREFIX + name)) ?? absent;
  } catch {
    return absent;
  }
}

export function update(area, name, changes) {
  try {
    area.setItem(PREFIX + name, JSON.stringify(merged(read(area, name), changes)));
  } catch (error) {
    notify(`The settings apply, but will not survive a reload: ${error.message}`);
  }
}

/** A tab's own changes come first, so that no tab undoes the work of another. */
export const recall = (name) => merged(read(localStorage, name), read(sessionStorage, name));

export function remember(name, changes) {
  for (const area of [localStorage, sessionStorage]) update(area, name, changes);
}

export function forget(name) {
  for (const area of [localStorage, sessionStorage]) area.removeItem(PREFIX + name);
}

/** Earlier releases kept a part of a chat's records in the tab. */
export function moveFromTab(name) {
  const own = read(sessionStorage, name, null);
  if (own) update(localStorage, name, own);
  sessionStorage.removeItem(PREFIX + name);
}

const isRecord = (value) => value?.constructor === Object;

/** Objects are merged entry by entry, at any depth. Anything else is replaced. */
export function merged(old, changes) {
  if (!isRecord(old) || !isRecord(changes)) return changes;
  const entries = Object.entries(changes).map(([name, value]) => [name, merged(old[name], value)]);
  return { ...old, ...Object.fromEntries(entries) };
}
