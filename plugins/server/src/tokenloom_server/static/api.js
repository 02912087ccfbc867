// The server's routes. Addresses are relative, so the page also works behind a proxy's prefix.

import { parseJson, writeJson } from "./json-text.js";
import { askForKey } from "./key-dialog.js";

const KEY = "tokenloom.key";

export class ServerError extends Error {
  constructor({ message, code, param, line, column, pointer }, status) {
    super(message);
    Object.assign(this, { code, param, line, column, pointer, status });
  }
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

export async function getJson(path, query) {
  return (await call(query ? `${path}?${new URLSearchParams(query)}` : path)).json();
}

export async function postJson(path, body, signal) {
  return parseJson(await (await call(path, { method: "POST", body, signal })).text());
}

/** A reply that is not streamed comes as one chunk. */
export async function* chatChunks(fields, signal) {
  const response = await call("v1/chat/completions", { method: "POST", body: writeJson(fields), signal });
  if (fields.stream) return yield* chunksOf(response, signal);
  const [choice] = (await response.json()).choices;
  return yield { ...choice, choices: [{ ...choice, delta: choice.message }] };
}

async function* chunksOf(response, signal) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    signal.throwIfAborted();
    if (done) throw new ServerError({ message: "The connection closed before the reply was finished." });
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data:"))) {
      const data = line.slice("data:".length).trim();
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new ServerError(chunk.error);
      yield chunk;
    }
  }
}

async function call(path, request = {}) {
  for (;;) {
    const key = sessionStorage.getItem(KEY);
    const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
    const response = await fetch(path, { ...request, headers }).catch(() => {
      request.signal?.throwIfAborted();
      throw new ServerError({ message: "The server cannot be reached. Is it still running?" });
    });
    if (response.ok) return response;
    const entered = response.status === 401 && (await askForKey({ refused: key !== null }));
    if (!entered) throw await errorOf(response);
    sessionStorage.setItem(KEY, entered);
  }
}

async function errorOf(response) {
  const body = await response
    .text()
    .then(parseJson)
    .catch(() => null);
  const error = body?.error?.message ? body.error : { message: `The server answered ${response.status}.` };
  return Object.assign(new ServerError(error, response.status), { reply: body });
}
