// A chat is a tree of messages: an edit or a regenerated reply is a sibling, so nothing is overwritten.

import { forget, recall, remember } from "./memory.js";
import * as storage from "./storage.js";

const ROOT = "root";
const TITLE_LENGTH = 120;

let lastTime = 0;

/** Ids sort by age. The random part keeps two tabs apart. */
function newId() {
  lastTime = Math.max(lastTime + 1, Date.now());
  return `${lastTime}-${Math.random().toString(36).slice(2, 8)}`;
}

export function deleteConversation(id) {
  forget(`chosen.${id}`);
  return storage.deleteChat(id);
}

export class Conversation {
  /** Called once a chat that another tab deleted is stored again. */
  onRestored = () => {};
  #deleted = false;
  /** The version that is shown, by its parent. The first release kept this in the chat's record. */
  #chosen;

  constructor(chat = { id: newId(), title: "", updated: 0 }, messages = []) {
    this.chat = chat;
    this.messages = messages;
    this.#chosen = { ...chat.chosen, ...recall(`chosen.${chat.id}`) };
  }

  /** A new one if no chat has that id. */
  static async open(id) {
    const chat = id && (await storage.readChat(id));
    if (!chat) return new Conversation();
    const messages = await storage.readMessages(id);
    for (const message of messages) if (message.status === "writing") message.status = "stopped";
    return new Conversation(chat, messages);
  }

  get isEmpty() {
    return this.messages.length === 0;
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
    return this.#versions(message.parent);
  }

  /** Adds a message that follows `history`, and shows its branch. */
  add(history, fields) {
    const message = { chat: this.chat.id, id: newId(), parent: history.at(-1)?.id ?? ROOT, ...fields };
    this.messages.push(message);
    this.chat.title ||= [...(message.content || (message.pictures?.[0].name ?? ""))].slice(0, TITLE_LENGTH).join("");
    for (const each of [...history, message]) if (this.#chosen[each.parent] !== each.id) this.choose(each);
    this.save(message);
    return message;
  }

  /** Takes in a message that another tab stored. The branch that is shown stays so. */
  adopt(message) {
    for (const { parent, id } of this.path) this.#chosen[parent] = id;
    const others = this.messages.filter(({ id }) => id !== message.id);
    this.messages = [...others, message].sort((one, other) => (one.id < other.id ? -1 : 1));
  }

  choose({ parent, id }) {
    this.#chosen[parent] = id;
    remember(`chosen.${this.chat.id}`, { [parent]: id });
  }

  async save(message) {
    // A reply that is being stopped still saves itself once.
    if (this.#deleted) return;
    const isFirst = this.chat.updated === 0;
    this.chat.updated = Date.now();
    const found = await storage.write(this.chat, [message]);
    if (found !== 0 || isFirst || this.#deleted) return;
    remember(`chosen.${this.chat.id}`, this.#chosen);
    this.onRestored();
    await storage.write(this.chat, this.messages);
  }

  delete() {
    this.#deleted = true;
    return deleteConversation(this.chat.id);
  }

  #children(id) {
    return this.messages.filter((message) => message.parent === id);
  }

  /** A reply that never began gives way to a later one. It is not deleted: another tab may go on from it. */
  #versions(parent) {
    const matters = ({ id, content, pictures, tokens, status }) =>
      content || pictures || tokens?.length || status === "writing" || this.#children(id).length;
    return this.#children(parent).filter((child, index, all) => matters(child) || index === all.length - 1);
  }

  #chosenChild(id) {
    const versions = this.#versions(id);
    return versions.find((version) => version.id === this.#chosen[id]) ?? versions.at(-1);
  }
}
