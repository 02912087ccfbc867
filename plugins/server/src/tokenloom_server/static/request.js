// The settings and a conversation as the fields of a chat request.

import { chainFields } from "./chain-editor.js";
import { drafterFields } from "./drafter-editor.js";
import { grammarFields } from "./grammar-editor.js";
import { optionFields } from "./options-editor.js";
import { settings } from "./settings.js";

const ALTERNATIVES = 8;

/** Throws a SettingError if a setting cannot be sent as it stands. */
export function requestFor(history) {
  const system = settings.system.trim() ? [{ role: "system", content: settings.system }] : [];
  const turns = history.filter((message) => message.content !== "").map(turnOf);
  return {
    model: settings.model,
    messages: [...system, ...turns],
    ...grammarFields(),
    ...chainFields(),
    ...drafterFields(),
    ...optionFields(),
  };
}

const turnOf = ({ role, content, reasoning }) => ({
  role,
  content,
  ...(reasoning && { reasoning_content: reasoning }),
});

/** What the page asks for beyond the answer. */
export function watchingFields() {
  const detail = settings.trace
    ? { trace: true, logprobs: true, top_logprobs: ALTERNATIVES }
    : { return_events: true };
  return { stream: true, ...detail };
}
