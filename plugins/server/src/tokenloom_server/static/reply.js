// Fills a reply from the server's stream.

import { chatChunks } from "./api.js";
import { activeGrammar } from "./grammar-editor.js";
import { recordOf, watchingFields } from "./request.js";

export function emptyReply(request) {
  return {
    role: "assistant",
    model: request.model,
    request: recordOf(request),
    seed: request.seed?.text ?? request.seed,
    constrained: activeGrammar() !== null,
    status: "writing",
    content: "",
    reasoning: "",
    tokens: [],
  };
}

/** Never throws: `reply.status` ends as "done", "stopped" or "failed". */
export async function receive(reply, request, signal, onProgress) {
  const sorter = new TokenSorter(reply);
  try {
    for await (const chunk of chatChunks({ ...request, ...watchingFields(request) }, signal)) {
      const { delta = {}, events, finish_reason } = chunk.choices?.[0] ?? {};
      reply.content += delta.content ?? "";
      reply.reasoning += delta.reasoning_content ?? "";
      sorter.add(events ?? [], delta);
      if (finish_reason) reply.finishReason = finish_reason;
      const { stats, complete, notes, seed } = chunk;
      if (stats) Object.assign(reply, { stats, complete, notes, seed: reply.seed ?? seed });
      onProgress();
    }
    reply.status = "done";
  } catch (error) {
    const failure = { status: "failed", error: error.message, errorCode: error.code };
    Object.assign(reply, signal.aborted ? { status: "stopped" } : failure);
  }
  sorter.flush();
}

/**
 * Gives each token its `thought`: the part of its text that is shown apart from the answer. A reasoning stage
 * reports that as a channel. With none installed, only the deltas tell, so tokens wait for the next one.
 */
class TokenSorter {
  #reply;
  #waiting = [];
  #sorted = false;

  constructor(reply) {
    this.#reply = reply;
  }

  add(events, { content, reasoning_content }) {
    for (const { channels, ...event } of events) {
      const thought = Object.values(channels).join("");
      this.#sorted ||= thought !== "";
      this.#waiting.push({ ...event, thought });
    }
    if (this.#sorted || content || reasoning_content) this.flush(content);
    this.#sorted ||= Boolean(content);
  }

  /** Whatever comes before `answer` is thought, if the model has been thinking. */
  flush(answer) {
    const written = this.#waiting.map((token) => token.text).join("");
    const answerStart = answer ? written.lastIndexOf(answer) : written.length;
    let left = this.#sorted || !this.#reply.reasoning ? 0 : Math.max(answerStart, 0);
    for (const { text, thought, ...token } of this.#waiting.splice(0)) {
      this.#reply.tokens.push({ ...token, thought: thought + text.slice(0, left), text: text.slice(left) });
      left = Math.max(left - text.length, 0);
    }
  }
}
