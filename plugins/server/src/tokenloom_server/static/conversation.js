// A chat is a tree of messages: an edit or a regenerated reply is a sibling, so nothing is overwritten.

import * as storage from "./storage.js";

const ROOT = "root";
const TITLE_LENGTH = 120;

let lastTime = 0;

/** Ids sort by age. The random part keeps two tabs apart. */
function newId() {
  lastTime = Math.max(lastTime + 1, Date.now());
  return `${lastTime}-${Math.random().toString(36).slice(2, 8)}`;
}

export class Conversation {
  #deleted = false;

  constructor(chat = { id: newId(), title: "", updated: 0, chosen: {} }, messages = []) {
    this.chat = chat;
    this.messages = messages;
  }

  /** A new one if no chat has that id. */
  static async open(id) {
    const chat = id && (await storage.readChat(id));
    if (!chat) return new Conversation();
    const messages = await storage.readMessages(id);
    for (const message of messages) if (message.status === "writing") message.status = "stopped";
    return new Conversation(chat, messages);
  }

  /** The messages of the branch that is shown. */
  get path() {
    const path = [];
    for (let next = this.#chosenChild(ROOT); next; next = this.#chosenChild(next.id)) path.push(next);
    return path;
  }

  before(message) {
    const { path } = this;
    return path.slice(0, path.indexOf(message));
  }

  versionsOf(message) {
    return this.#children(message.parent);
  }

  /** Adds a message that follows `history`, and shows its branch. */
  add(history, fields) {
    const message = { chat: this.chat.id, id: newId(), parent: history.at(-1)?.id ?? ROOT, ...fields };
    this.messages.push(message);
    this.chat.title ||= message.content.slice(0, TITLE_LENGTH);
    this.chat.updated = Date.now();
    this.chat.chosen[message.parent] = message.id;
    this.save(message);
    return message;
  }

  choose(message) {
    this.chat.chosen[message.parent] = message.id;
    this.save();
  }

  /** Drops a reply that never began, unless the chat went on after it. */
  discardIfEmpty(message) {
    if (message.content || message.tokens?.length || this.#children(message.id).length) return;
    this.messages.splice(this.messages.indexOf(message), 1);
    storage.deleteMessage(message);
  }

  save(message) {
    // A reply that is being stopped still saves itself once.
    if (this.#deleted || (message && !this.messages.includes(message))) return undefined;
    return storage.write(this.chat, message);
  }

  delete() {
    this.#deleted = true;
    return storage.deleteChat(this.chat.id);
  }

  #children(id) {
    return this.messages.filter((message) => message.parent === id);
  }

  #chosenChild(id) {
    const children = this.#children(id);
    return children.find((child) => child.id === this.chat.chosen[id]) ?? children.at(-1);
  }
}
