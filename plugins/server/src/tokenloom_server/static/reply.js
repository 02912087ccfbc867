// Fills a reply from the server's stream.

import { recordOf } from "./request.js";

export function emptyReply(request, constrained) {
  return {
    role: "assistant",
    model: request.model,
    request: recordOf(request),
    seed: request.seed?.text ?? request.seed,
    constrained,
    status: "writing",
    content: "",
    reasoning: "",
    tokens: [],
  };
}

/** Never throws: `reply.status` ends as "done", "stopped" or "failed". */
export async function receive(reply, chunks, signal, onProgress) {
  try {
    for await (const chunk of chunks) {
      const { delta = {}, events, finish_reason } = chunk.choices?.[0] ?? {};
      reply.model = chunk.model ?? reply.model;
      reply.content += delta.content ?? "";
      reply.reasoning += delta.reasoning_content ?? "";
      // A token's `thought` is the part of its text that is shown apart from the answer.
      for (const { channels, ...event } of events ?? [])
        reply.tokens.push({ ...event, thought: Object.values(channels).join("") });
      if (finish_reason) reply.finishReason = finish_reason;
      const { stats, complete, notes, seed } = chunk;
      if (stats) Object.assign(reply, { stats, complete, notes, seed: reply.seed ?? seed });
      onProgress();
    }
    reply.status = "done";
  } catch (error) {
    const failure = { status: "failed", error: error.message };
    Object.assign(reply, signal.aborted ? { status: "stopped" } : failure);
  }
}
