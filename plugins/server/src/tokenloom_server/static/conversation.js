// A chat is a tree of messages: an edit or a regenerated reply is a sibling, so nothing is overwritten.

import { forget, moveFromTab, read, update } from "./memory.js";
import * as storage from "./storage.js";

const ROOT = "root";
/** The id under which the attachments that are not yet sent are stored among the messages. */
const ATTACHED = "attached";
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

/** Earlier releases knew only one kind of attachment. */
const upgraded = ({ pictures, ...message }) =>
  pictures ? { ...message, attachments: pictures.map((each) => ({ kind: "picture", ...each })) } : message;

export class Conversation {
  #deleted = false;
  /** The version that is shown, by its parent. The first release kept this in the chat's record. */
  #chosen;

  constructor(chat = { id: newId(), title: "", updated: 0 }, records = []) {
    this.chat = chat;
    this.messages = records.filter(({ id }) => id !== ATTACHED).map(upgraded);
    /** What goes with the next message. */
    this.attached = records.find(({ id }) => id === ATTACHED)?.attachments ?? [];
    this.#chosen = { ...chat.chosen, ...read(localStorage, `chosen.${chat.id}`) };
  }

  /** An empty one if none is stored. Unless `isOwned`, another tab may still be writing a reply. */
  static async open(id, isOwned) {
    const chat = (await storage.readChat(id)) ?? { id, title: "", updated: 0 };
    const records = await storage.readMessages(id);
    if (isOwned) {
      moveFromTab(`chosen.${id}`);
      for (const record of records) if (record.status === "writing") record.status = "stopped";
    }
    return new Conversation(chat, records);
  }

  get isEmpty() {
    return this.messages.length === 0;
  }

  get isStored() {
    return this.chat.updated > 0;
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
    const title = message.content || (message.attachments?.[0].name ?? "");
    this.chat.title ||= [...title].slice(0, TITLE_LENGTH).join("");
    for (const each of [...history, message]) if (this.#chosen[each.parent] !== each.id) this.choose(each);
    this.save(message);
    return message;
  }

  setAttached(attachments) {
    this.attached = attachments;
    this.save({ chat: this.chat.id, id: ATTACHED, attachments });
  }

  choose({ parent, id }) {
    this.#chosen[parent] = id;
    update(localStorage, `chosen.${this.chat.id}`, { [parent]: id });
  }

  async save(...changed) {
    // A reply that is being stopped still saves itself once.
    if (this.#deleted) return;
    this.chat.updated = Date.now();
    await storage.write(this.chat, changed);
  }

  delete() {
    this.#deleted = true;
    return deleteConversation(this.chat.id);
  }

  #children(id) {
    return this.messages.filter((message) => message.parent === id);
  }

  /** A reply that never began gives way to a later one, unless the chat went on from it. */
  #versions(parent) {
    const matters = ({ id, content, attachments, tokens, status }) =>
      content || attachments || tokens?.length || status === "writing" || this.#children(id).length;
    return this.#children(parent).filter((child, index, all) => matters(child) || index === all.length - 1);
  }

  #chosenChild(id) {
    const versions = this.#versions(id);
    return versions.find((version) => version.id === this.#chosen[id]) ?? versions.at(-1);
  }
}
