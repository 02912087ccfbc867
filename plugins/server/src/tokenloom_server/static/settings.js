// What the user has set. Options are kept as typed, so a mistake stays in sight until it is corrected.

import { isExample } from "./examples.js";
import { forget, merged, read, recall, remember, update } from "./memory.js";

const DEFAULTS = {
  model: null,
  system: "",
  grammarKind: "none",
  grammarTexts: {},
  /** `[{name, on, texts}]`, or null to follow the server. */
  chain: null,
  /** Null follows the server. */
  drafterName: null,
  /** By drafter, then by option. */
  drafterTexts: {},
  options: {},
  trace: true,
  draft: "",
};
/** The chat that has no message yet. */
const UNSENT = "settings.new";

// The first release kept one record for the page and all its chats. It is read, and never written.
const { showTokens = true, sections = {}, chat = null, drafter, ...former } = read(localStorage, "settings");
if (drafter)
  Object.assign(former, { drafterName: drafter.name, drafterTexts: { [drafter.name]: drafter.texts } });

/** Of the page, whichever chat is open. */
export const preferences = merged({ showTokens, sections, chat }, recall("page"));

/** Of the chat that is open. */
export const settings = structuredClone(DEFAULTS);

const listeners = [];
let record = null;

export function prefer(changes) {
  Object.assign(preferences, merged(preferences, changes));
  remember("page", changes);
}

/** Give only the entries that change, as in `{options: {seed: "1"}}`. */
export function change(changes) {
  Object.assign(settings, merged(settings, changes));
  remember(record, changes);
  for (const listener of listeners) listener(changes);
}

export const onChange = (listener) => listeners.push(listener);

/** `wasConstrained` tells whether a chat of the first release is one that the grammar was meant for. */
export function openSettings(id, { wasConstrained }) {
  record = `settings.${id}`;
  const isRecorded = "since" in read(localStorage, record);
  const foreign = id !== chat && { draft: "", ...(!wasConstrained && { grammarKind: "none" }) };
  load(merged(isRecorded ? {} : { ...former, ...foreign }, recall(record)));
}

/** Unsent work is kept. Otherwise only the model and the grammars' texts come along, with no grammar on. */
export function openUnsentSettings() {
  const { model, trace, grammarTexts } = settings;
  // The first release's settings are those of an unsent chat if that is where it was left.
  const isFirstVisit = !("chat" in recall("page"));
  record = UNSENT;
  if (isFirstVisit) remember(record, former);
  load(merged({ model, trace, grammarTexts }, recall(record)));
  // Another tab may send its own first message, which clears the shared record.
  update(sessionStorage, record, settings);
}

export function dropExample() {
  if (isExample("grammar", settings.grammarTexts[settings.grammarKind])) change({ grammarKind: "none" });
  if (isExample("prompt", settings.draft)) change({ draft: "" });
}

/** Stores all the settings as those of a chat that has just been stored. */
export function giveSettingsTo(id) {
  if (record === UNSENT) forget(record);
  record = `settings.${id}`;
  update(localStorage, record, { ...settings, since: Date.now() });
}

export const forgetSettings = (id) => forget(`settings.${id}`);

function load(values) {
  for (const [name, fallback] of Object.entries(DEFAULTS))
    settings[name] = structuredClone(values[name] ?? fallback);
}

/** A setting that keeps a request from being sent. `section` is the id of the part that holds it. */
export class SettingError extends Error {
  constructor(message, section, cause) {
    super(message, { cause });
    this.section = section;
  }
}
