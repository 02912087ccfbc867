// The settings and a conversation as the fields of a chat request.

import { partOf } from "./attachments.js";
import { chainFields } from "./chain-editor.js";
import { drafterFields } from "./drafter-editor.js";
import { grammarFields } from "./grammar-editor.js";
import { JsonText, parseJson, writeJson } from "./json-text.js";
import { optionFields, serverDefault } from "./options-editor.js";
import { settings } from "./settings.js";

const ALTERNATIVES = 8;
/** llama.cpp's clients ask for a random seed with this one, so the server takes it for -1. */
export const RANDOM_SEED = 2 ** 32 - 1;

/** Throws a SettingError if a setting cannot be sent as it stands. */
export function requestFor(history) {
  const system = settings.system.trim() ? [{ role: "system", content: settings.system }] : [];
  return {
    model: settings.model,
    messages: [...system, ...turnsOf(history)],
    ...grammarFields(),
    ...chainFields(),
    ...drafterFields(),
    ...optionFields(),
  };
}

/** The server names a random seed only at a reply's end, which a stopped one never reaches. */
export function seeded(request) {
  const seed = request.seed ?? serverDefault("seed") ?? -1;
  const isRandom = seed === -1 || request.seed === RANDOM_SEED;
  return isRandom ? { ...request, seed: Math.floor(Math.random() * 2 ** 31) } : request;
}

/** A request as its reply stores it: without the turns, which the chat holds. */
export function recordOf({ messages, json_schema, ...fields }) {
  const system = messages.filter(({ role }) => role === "system");
  return { system, schema: json_schema?.text, fields: writeJson(fields, "") };
}

export function requestFromRecord({ system, schema, fields }, history) {
  const { model, ...others } = parseJson(fields);
  const messages = [...system, ...turnsOf(history)];
  return { model, messages, ...(schema && { json_schema: new JsonText(schema) }), ...others };
}

function turnsOf(history) {
  const turnOf = (message) => {
    const { role, content, reasoning } = message;
    const parts = attachmentsSent(message).map(partOf);
    return {
      role,
      content: parts.length ? [...parts, { type: "text", text: content }] : content,
      ...(reasoning && { reasoning_content: reasoning }),
    };
  };
  const isAnswered = (_, index) => !neverBegan(history[index + 1]);
  return history
    .filter(isAnswered)
    .map(turnOf)
    .filter(({ content }) => content !== "");
}

export const attachmentsSent = ({ attachments = [], withholds }) => (withholds ? [] : attachments);

/** The message before such a reply may be the cause, and would make every later request fail too. */
export const neverBegan = (reply) => reply?.status === "failed" && !reply.tokens.length && !reply.content;

/** What the page asks for beyond the answer. A reply that may be retried cannot be streamed. */
export function watchingFields(request) {
  const detail = settings.trace
    ? { trace: true, logprobs: true, top_logprobs: ALTERNATIVES }
    : { return_events: true };
  return { stream: !(request.retries ?? serverDefault("retries")), ...detail };
}
