// Fills a reply from the server's stream.

import { streamChat } from "./api.js";
import { bodyOf } from "./json-text.js";
import { watchingFields } from "./request.js";

export function emptyReply(request) {
  const constrained = "grammar" in request || "json_schema" in request;
  return {
    role: "assistant",
    model: request.model,
    constrained,
    status: "writing",
    content: "",
    reasoning: "",
    tokens: [],
  };
}

/** Never throws: `reply.status` ends as "done", "stopped" or "failed". */
export async function receive(reply, request, signal, onProgress) {
  try {
    for await (const chunk of streamChat(bodyOf({ ...request, ...watchingFields() }), signal)) {
      absorb(reply, chunk);
      onProgress();
    }
    reply.status = "done";
  } catch (error) {
    Object.assign(reply, signal.aborted ? { status: "stopped" } : { status: "failed", error: error.message });
  }
}

function absorb(reply, chunk) {
  const { delta = {}, events, finish_reason } = chunk.choices?.[0] ?? {};
  reply.content += delta.content ?? "";
  reply.reasoning += delta.reasoning_content ?? "";
  for (const event of events ?? []) reply.tokens.push(tokenOf(event, delta));
  if (finish_reason) reply.finishReason = finish_reason;
  if (chunk.stats) Object.assign(reply, { stats: chunk.stats, complete: chunk.complete, seed: chunk.seed });
}

/** Adds `thought`: the part of the token's text that is shown apart from the answer. */
function tokenOf({ channels, text, ...event }, delta) {
  const thought = Object.values(channels ?? {}).join("");
  // With no stage that sorts thoughts into a channel, only the chat parser's delta tells them apart.
  if (!thought && text && delta.reasoning_content && !delta.content)
    return { ...event, text: "", thought: text };
  return { ...event, text: text ?? "", thought };
}
