// A reply's reasoning and answer, as tokens or as plain text. It only appends, so a selection or the
// focus survives while the reply grows.

import { h } from "./dom.js";
import { counted, visible } from "./format.js";

const graphemes = new Intl.Segmenter();

export class ReplyBody {
  #message;
  #asTokens;
  #onPick;
  #spans = [];
  #drawn = 0;
  #thoughtCount = 0;
  #current = null;
  #summary = h("summary", {}, "Reasoning");
  #thoughts = h("div.text", { dir: "auto" });
  #answer = h("div.text.answer", { dir: "auto" });
  #reasoning = h("details.reasoning", { open: true, hidden: true }, this.#summary, this.#thoughts);
  #lastPart = null;
  /** The last text that each part was given. */
  #tails = new Map();

  /** `onPick(body, index, opens)`: `opens` is false when the user only moved to the token. */
  constructor(message, { asTokens, onPick }) {
    this.#message = message;
    this.#asTokens = asTokens && message.tokens !== undefined;
    this.#onPick = onPick;
    this.element = h("div.reply", {}, this.#reasoning, this.#answer);
    this.#answer.classList.toggle("code", Boolean(message.constrained));
    this.element.onclick = (event) => this.#clicked(event);
    this.element.onkeydown = (event) => this.#pressed(event);
  }

  get message() {
    return this.#message;
  }

  get tokens() {
    return this.#message.tokens;
  }

  update() {
    if (this.#asTokens) {
      this.#appendTokens();
    } else {
      extend(this.#thoughts, this.#message.reasoning ?? "");
      extend(this.#answer, this.#message.content);
    }
    this.#reasoning.hidden = !this.#thoughts.hasChildNodes();
    if (this.#thoughtCount) this.#summary.textContent = `Reasoning, ${counted(this.#thoughtCount, "token")}`;
  }

  /** Makes the token this reply's one tab stop, and returns its element. */
  reveal(index) {
    const span = this.#spans[index];
    if (!span) return null;
    if (this.#thoughts.contains(span)) this.#reasoning.open = true;
    this.#makeCurrent(span);
    span.scrollIntoView({ block: "nearest" });
    return span;
  }

  #makeCurrent(span) {
    if (this.#current) this.#current.tabIndex = -1;
    this.#current = span;
    span.tabIndex = 0;
  }

  #appendTokens() {
    // A token with no text of its own, such as a marker, stays with the text before it. The first ones wait
    // for the text after them.
    if (this.#lastPart === null) {
      const first = this.tokens.find((token) => token.text || token.thought);
      if (!first && this.#message.status === "writing") return;
      this.#lastPart = first?.thought ? this.#thoughts : this.#answer;
    }
    for (; this.#drawn < this.tokens.length; this.#drawn++) {
      const { text, thought } = this.tokens[this.#drawn];
      if (thought) this.#append(this.#thoughts, thought);
      if (text) this.#append(this.#answer, text);
      if (!text && !thought) this.#append(this.#lastPart, "");
    }
  }

  #append(part, text) {
    const index = this.#drawn;
    const { origin, piece } = this.tokens[index];
    const label = `${visible(piece)}, ${origin}`;
    const span = h(`span.token.${origin}`, { role: "button", tabIndex: -1, title: label, ariaLabel: label });
    const own = this.#afterLastCharacter(part, text);
    if (own) this.#tails.set(part, span.appendChild(new Text(own)));
    span.dataset.index = index;
    span.classList.toggle("break", own.startsWith("\n"));
    part.append(span);
    this.#spans[index] = span;
    this.#lastPart = part;
    if (part === this.#thoughts && text) this.#thoughtCount++;
    // The reasoning can be folded away, so the tab stop starts in the answer.
    if (!this.#current || (part === this.#answer && part.childNodes.length === 1)) this.#makeCurrent(span);
  }

  /** A flag or a joined emoji falls apart across elements, so the token that starts one is given all of it. */
  #afterLastCharacter(part, text) {
    const tail = this.#tails.get(part);
    if (!tail) return text;
    const { index, segment } = graphemes.segment(tail.data + text).containing(tail.length - 1);
    const taken = index + segment.length - tail.length;
    tail.appendData(text.slice(0, taken));
    return text.slice(taken);
  }

  #clicked({ target }) {
    if (target.dataset.index) this.#onPick(this, Number(target.dataset.index), true);
  }

  #pressed(event) {
    if (!event.target.dataset.index || event.altKey || event.ctrlKey || event.metaKey) return;
    const index = Number(event.target.dataset.index);
    const last = this.#spans.length - 1;
    const target = {
      ArrowLeft: index - 1,
      ArrowRight: index + 1,
      Home: 0,
      End: last,
      Enter: index,
      " ": index,
    }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    if (target < 0 || target > last) return;
    this.reveal(target).focus();
    this.#onPick(this, target, event.key === "Enter" || event.key === " ");
  }
}

function extend(element, text) {
  if (!text) return;
  const node = element.firstChild ?? element.appendChild(new Text());
  node.appendData(text.slice(node.length));
}
