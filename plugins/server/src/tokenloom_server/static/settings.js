// What the user has set. Options are kept as typed, so a mistake stays in sight until it is corrected.

import { notify } from "./dom.js";

const KEY = "tokenloom.settings";

export const settings = {
  model: null,
  system: "",
  grammarKind: "none",
  grammarTexts: {},
  /** `[{name, on, texts}]`, or null to follow the server. */
  chain: null,
  /** `{name, texts}`, or null to follow the server. */
  drafter: null,
  options: {},
  trace: true,
  showTokens: true,
  sections: {},
  chat: null,
  draft: "",
  ...saved(),
};

function saved() {
  try {
    return JSON.parse(localStorage.getItem(KEY));
  } catch {
    return {};
  }
}

export function change(values) {
  Object.assign(settings, values);
  try {
    localStorage.setItem(KEY, JSON.stringify(settings));
  } catch (error) {
    notify(`The settings apply, but will not survive a reload: ${error.message}`);
  }
}

/** A setting that keeps a request from being sent. `section` is the id of the part that holds it. */
export class SettingError extends Error {
  constructor(message, section) {
    super(message);
    this.section = section;
  }
}
