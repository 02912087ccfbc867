// Above the message box: why the last request got no reply.

import { byId, fill, h } from "./dom.js";

const ADVICE = {
  context_length_exceeded:
    "Shorten the message, attach less or, if the chat itself has grown too long, start a new one.",
  body_too_large: "Attach less.",
};

/** `withoutEarlier` asks again without the chat's earlier attachments, where those may be the cause. */
export function showRefusal({ message, code }, withoutEarlier) {
  const text = [`Not sent: ${message.replace(/^messages\[\d+\]: /, "")}`, ADVICE[code]];
  fill(
    byId("refusal"),
    h("p.failure", {}, text.filter(Boolean).join("\n")),
    withoutEarlier && h("button", { onclick: withoutEarlier }, "Send without the earlier attachments"),
  );
}

export const clearRefusal = () => fill(byId("refusal"));
