// What the user has set. Options are kept as typed, so a mistake stays in sight until it is corrected.

import { isExample } from "./examples.js";
import { forget, merged, moveFromTab, read, recall, remember, update } from "./memory.js";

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
  /** The text of each open edit, by its message's id. */
  edits: {},
};

// The first release kept one record for the page and all its chats. It is read, and never written.
const { showTokens = true, sections = {}, chat = null, drafter, ...former } = read(localStorage, "settings");
if (drafter)
  Object.assign(former, { drafterName: drafter.name, drafterTexts: { [drafter.name]: drafter.texts } });

/** Of the page, whichever chat is open. */
export const preferences = merged({ showTokens, sections, chat }, recall("page"));

/** Of the chat that is open. */
export const settings = structuredClone(DEFAULTS);

const listeners = [];
/** Null while another tab has the chat. */
let record = null;

export function prefer(changes) {
  Object.assign(preferences, merged(preferences, changes));
  remember("page", changes);
}

/** Give only the entries that change, as in `{options: {seed: "1"}}`. */
export function change(changes) {
  Object.assign(settings, merged(settings, changes));
  if (record) update(localStorage, record, changes);
  for (const listener of listeners) listener(changes);
}

export const onChange = (listener) => listeners.push(listener);

/** Whether the changes are to a message's text, and leave the request's settings as they were. */
export const isTyping = (changes) => "draft" in changes || "edits" in changes;

/** `wasConstrained` tells whether a chat of the first release is one that the grammar was meant for. */
export function openSettings(id, { isOwned, wasConstrained }) {
  if (isOwned) gather(`settings.${id}`);
  const stored = read(localStorage, `settings.${id}`);
  const foreign = id !== chat && { draft: "", ...(!wasConstrained && { grammarKind: "none" }) };
  load(merged("since" in stored ? {} : { ...former, ...foreign }, stored));
  record = isOwned ? `settings.${id}` : null;
}

/** Earlier releases gave each tab a draft of its own, and none of those may be lost. */
function gather(name) {
  const [own = "", shared = ""] = [sessionStorage, localStorage].map((area) => read(area, name).draft);
  moveFromTab(name);
  if (shared) update(localStorage, name, { draft: shared.includes(own) ? shared : `${own}\n\n${shared}` });
}

/** Unless `values` are given, only the model and the grammars' texts come along, with no grammar on. */
export function beginSettings(id, values) {
  const { model, trace, grammarTexts } = settings;
  load(values ?? { model, trace, grammarTexts });
  record = `settings.${id}`;
  update(localStorage, record, { ...settings, since: Date.now() });
}

export function closeSettings() {
  record = null;
}

/** Earlier releases had one chat with no message and no id. Gives its settings, once, or null. */
export function takeUnsentSettings({ wasLeftThere }) {
  const isFirstVisit = !("chat" in recall("page"));
  const unsent = merged(isFirstVisit && wasLeftThere ? former : {}, recall("settings.new"));
  forget("settings.new");
  return Object.keys(unsent).length ? unsent : null;
}

/** Whether the user has typed or set something that is worth keeping. */
export function hasOwnWork() {
  const { draft, system, options, grammarTexts, chain, drafterName } = settings;
  const texts = [draft, system, ...Object.values(options), ...Object.values(grammarTexts)];
  const isOwn = (text) => text !== "" && !isExample("prompt", text) && !isExample("grammar", text);
  return texts.some(isOwn) || chain !== null || drafterName !== null;
}

export const draftOf = (id) => read(localStorage, `settings.${id}`).draft ?? "";

export const forgetSettings = (id) => forget(`settings.${id}`);

function load(values) {
  for (const [name, fallback] of Object.entries(DEFAULTS))
    settings[name] = structuredClone(values[name] ?? fallback);
}

/** A setting that keeps a request from being sent. `section` is the id of the part that holds it, if known. */
export class SettingError extends Error {
  /** The field of the request that the server objects to. */
  field = null;

  constructor(message, section, cause) {
    super(message, { cause });
    this.section = section;
  }
}
