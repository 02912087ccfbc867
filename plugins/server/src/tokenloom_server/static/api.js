// The server's routes. Addresses are relative, so the page also works behind a proxy's prefix.

import { parseJson, writeJson } from "./json-text.js";
import { askForKey } from "./key-dialog.js";
import { waitingFor } from "./waiting.js";

const KEY = "tokenloom.key";
const CHAT = "v1/chat/completions";

let noteOtherModels = () => {};

export class ServerError extends Error {
  constructor({ message, code, param, line, column, pointer }, status) {
    super(message);
    Object.assign(this, { code, param, line, column, pointer, status });
  }
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

/** `listener` is called when the server turns out not to have the model that was asked for. */
export const onOtherModels = (listener) => (noteOtherModels = listener);

export async function getJson(path, query) {
  return (await call(query ? `${path}?${new URLSearchParams(query)}` : path)).json();
}

export async function postJson(path, body, signal) {
  return parseJson(await (await call(path, { method: "POST", body, signal })).text());
}

/** Gives the reply's chunks once the server has taken the request, and throws if it does not. */
export async function beginReply(fields, signal) {
  const post = (path) => call(path, { method: "POST", body: writeJson(fields), signal });
  const response = await post(fields.stream ? CHAT : "chat/check");
  return watched(fields.stream ? chunksOf(response, signal) : asOneChunk(() => post(CHAT)), fields.model);
}

async function* watched(chunks, model) {
  for (;;) {
    const { value: chunk, done } = await waitingFor(() => chunks.next());
    if (done) return;
    if (chunk.model && chunk.model !== model) noteOtherModels();
    model = chunk.model ?? model;
    yield chunk;
  }
}

async function* asOneChunk(respond) {
  const { model, choices } = await (await respond()).json();
  yield { ...choices[0], model, choices: [{ ...choices[0], delta: choices[0].message }] };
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
    const response = await waitingFor((explain) => fetchWhenFree(path, { ...request, headers }, explain));
    if (response.ok) return response;
    const entered = response.status === 401 && (await askForKey({ refused: key !== null }));
    if (!entered) throw await errorOf(response);
    sessionStorage.setItem(KEY, entered);
  }
}

/** Asks again for as long as the server says when to. */
async function fetchWhenFree(path, request, explain) {
  for (;;) {
    const response = await fetch(path, request).catch(() => {
      request.signal?.throwIfAborted();
      throw new ServerError({ message: "The server cannot be reached. Is it still running?" });
    });
    const seconds = parseFloat(response.headers.get("Retry-After"));
    if (![429, 503].includes(response.status) || Number.isNaN(seconds)) return response;
    explain("The server is busy. Trying again");
    await new Promise((resolve) => {
      setTimeout(resolve, 1000 * Math.max(seconds, 1));
      request.signal?.addEventListener("abort", resolve);
    });
  }
}

async function errorOf(response) {
  const body = await response
    .text()
    .then(parseJson)
    .catch(() => null);
  const error = body?.error?.message ? body.error : { message: `The server answered ${response.status}.` };
  if (error.code === "model_not_found") noteOtherModels();
  return Object.assign(new ServerError(error, response.status), { reply: body });
}
