// What the server says of the settings. It checks them as they are typed, by the path that a request takes.

import { postJson, ServerError } from "./api.js";
import { writeJson } from "./json-text.js";
import { requestFor, watchingFields } from "./request.js";
import { SettingError } from "./settings.js";

const CHECK_DELAY_MS = 250;
const RETRY_DELAY_MS = 3000;
const PROBE = [{ role: "user", content: "Hi" }];
const SECTIONS = {
  grammar: "grammar-section",
  json_schema: "grammar-section",
  samplers: "chain-section",
  drafter: "drafter-section",
  messages: "system-section",
};

const listeners = [];
let latest = null;
let timer;

/**
 * A listener gets null while a check is due, and then `{mistake}`, `{options, warnings}` or, if the server
 * gave no verdict, `{trouble}`. `options` names those in force, the server's defaults among them.
 */
export const onVerdict = (...added) => listeners.push(...added);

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
  const asked = (latest ??= { controller, result: ask(controller.signal) });
  const result = await asked.result;
  if (asked.controller.signal.aborted) return result;
  if (!result.options && asked === latest) latest = null;
  clearTimeout(timer);
  if (result.trouble && !result.trouble.status) timer = setTimeout(verdict, RETRY_DELAY_MS);
  tell(result);
  return result;
}

function tell(result) {
  for (const listener of listeners) listener(result);
}

async function ask(signal) {
  try {
    const request = requestFor(PROBE);
    const result = await check(request, signal);
    return result instanceof ServerError ? { mistake: await placed(result, request, signal) } : result;
  } catch (error) {
    return error instanceof SettingError ? { mistake: error } : { trouble: error };
  }
}

/** The server's answer, or its refusal. */
const check = (request, signal) =>
  postJson("chat/check", writeJson({ ...request, ...watchingFields(request) }), signal).catch((error) => {
    if (error.status === 400) return error;
    throw error;
  });

async function placed(error, request, signal) {
  const own = ["grammar", "json_schema"].find((name) => name in request);
  const named = error.code === "invalid_grammar" ? own : error.param;
  const field = named in request ? named : await culprit(error, request, signal);
  const message = error.message.replace(/\b(?:Input|String|Tuple|List|Value) should /, "must ");
  const section = field && (SECTIONS[field] ?? "options-section");
  return Object.assign(new SettingError(message, section, error), { field });
}

/** Any plugin may refuse without naming a field. Then it is the one without which the refusal ends or changes. */
async function culprit({ message }, request, signal) {
  // A request's grammar and messages come first, and an option that does not suit them is the likelier fault.
  const suspects = Object.keys(request).filter((name) => name !== "model");
  let changer = null;
  for (const name of suspects.reverse()) {
    const { [name]: _, ...others } = request;
    const without = { messages: PROBE, ...others };
    const result = await check(without, signal);
    if (result.ok) return name;
    if (result.message === message) request = without;
    else changer ??= name;
  }
  return changer;
}
