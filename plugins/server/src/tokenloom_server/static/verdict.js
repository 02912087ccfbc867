// What the server says of the settings. It checks them as they are typed, by the path that a request takes.

import { postJson, ServerError } from "./api.js";
import { writeJson } from "./json-text.js";
import { requestFor, watchingFields } from "./request.js";
import { SettingError } from "./settings.js";

const CHECK_DELAY_MS = 250;
const PROBE = [{ role: "user", content: "Hi" }];
const SECTIONS = {
  grammar: "grammar-section",
  json_schema: "grammar-section",
  samplers: "chain-section",
  drafter: "drafter-section",
};

const listeners = [];
let latest = null;
let timer;

/**
 * `listener` gets null while a check is due, and then `{mistake}`, `{options, warnings}` or, if the server
 * gave no verdict, `{trouble}`. `options` names those in force, the server's defaults among them.
 */
export const onVerdict = (listener) => listeners.push(listener);

export function checkSoon(delay = CHECK_DELAY_MS) {
  cancelCheck();
  timer = setTimeout(verdict, delay);
}

export function cancelCheck() {
  clearTimeout(timer);
  latest?.controller.abort();
  latest = null;
  tell(null);
}

/** For the present settings. A refusal is never reused, since its cause may have passed. */
export async function verdict() {
  clearTimeout(timer);
  const controller = new AbortController();
  const check = (latest ??= { controller, result: ask(controller.signal) });
  const result = await check.result;
  if (check.controller.signal.aborted) return result;
  if (!result.options && check === latest) latest = null;
  tell(result);
  return result;
}

function tell(result) {
  for (const listener of listeners) listener(result);
}

async function ask(signal) {
  try {
    const request = requestFor(PROBE);
    return await postJson("chat/check", writeJson({ ...request, ...watchingFields(request) }), signal);
  } catch (error) {
    if (error instanceof SettingError) return { mistake: error };
    return error instanceof ServerError && error.status === 400
      ? { mistake: placed(error) }
      : { trouble: error };
  }
}

function placed(error) {
  const section = error.code === "invalid_grammar" ? "grammar-section" : SECTIONS[error.param];
  const message = error.message.replace(/\b(?:Input|String|Tuple|List|Value) should /, "must ");
  return new SettingError(message, section ?? "options-section", error);
}
