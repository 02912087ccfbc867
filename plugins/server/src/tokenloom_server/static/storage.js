// Chats in IndexedDB: a traced token takes kilobytes, and localStorage would be full after a few replies.

import { notify } from "./dom.js";

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

async function open() {
  const request = indexedDB.open("tokenloom", 1);
  request.onupgradeneeded = () => {
    request.result.createObjectStore("chats", { keyPath: "id" });
    request.result.createObjectStore("messages", { keyPath: ["chat", "id"] });
  };
  return settled(request);
}

const database = open();
const otherTabs = new BroadcastChannel("tokenloom.changes");

/** Runs `work` on the two stores. If storage fails, the page says so and goes on without it. */
async function transact(mode, work) {
  try {
    const transaction = (await database).transaction(["chats", "messages"], mode);
    const request = work(transaction.objectStore("chats"), transaction.objectStore("messages"));
    // Without this, a reload just after a change could cancel the write.
    transaction.commit();
    await new Promise((resolve) => (transaction.oncomplete = transaction.onabort = resolve));
    if (transaction.error) throw transaction.error;
    return request.result;
  } catch (error) {
    complain(error);
    return undefined;
  }
}

const complain = (error) =>
  notify(`This browser cannot keep the chat: ${error?.message ?? "storage failed"}`);

// Any array sorts after every string.
const within = (chat) => IDBKeyRange.bound([chat], [chat, []]);

export const listChats = async () => (await transact("readonly", (chats) => chats.getAll())) ?? [];

export const readChat = (id) => transact("readonly", (chats) => chats.get(id));

export const readMessages = async (id) =>
  (await transact("readonly", (_, messages) => messages.getAll(within(id)))) ?? [];

export async function write(chat, changed) {
  await transact("readwrite", (chats, messages) => {
    for (const message of changed) messages.put(message);
    return chats.put(chat);
  });
  otherTabs.postMessage(chat.id);
}

/** `listener` gets the id of the chat. */
export function onWriteByOtherTab(listener) {
  otherTabs.onmessage = ({ data }) => listener(data);
}

export function deleteChat(id) {
  return transact("readwrite", (chats, messages) => {
    messages.delete(within(id));
    return chats.delete(id);
  });
}
