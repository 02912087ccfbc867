// Sending, stopping, editing and regenerating, in the chat that is open.

import { Conversation } from "./conversation.js";
import { announce, byId, dismiss, submitOnEnter } from "./dom.js";
import { showMistake, showSettings } from "./panes.js";
import { emptyReply, receive } from "./reply.js";
import { requestFor } from "./request.js";
import { change, SettingError, settings } from "./settings.js";
import { deleteChat } from "./storage.js";
import { Transcript } from "./transcript.js";

const FIRST_SAVE_MS = 2000;
const ENDINGS = { done: "The reply is finished", stopped: "Stopped", failed: "The reply failed" };

const prompt = byId("prompt");
const transcript = new Transcript({ edit, regenerate, choose });
let conversation = new Conversation();
let running = null;
let connected = false;

export const currentChat = () => conversation.chat.id;

export function setConnected(value) {
  connected = value;
  byId("send").disabled = byId("show-code").disabled = !value;
}

export async function openChat(id) {
  stop();
  conversation = await Conversation.open(id);
  change({ chat: currentChat() });
  showSettings(false);
  redraw();
  transcript.scrollToEnd();
}

export async function removeChat(id) {
  if (id !== currentChat()) return deleteChat(id);
  await conversation.delete();
  return openChat(null);
}

export const redraw = () => transcript.show(conversation, { anew: true });

export function setDraft(text) {
  prompt.value = text;
  change({ draft: text });
}

/** Returns whether a reply was being written. */
export function stop() {
  running?.abort();
  return running !== null;
}

/** The request that Send would make or, with nothing typed, the one for the last reply. */
export function nextRequest() {
  const { path } = conversation;
  const asked = path.findLastIndex((message) => message.role === "user");
  if (prompt.value.trim() || asked < 0)
    return prepare([...path, { role: "user", content: prompt.value || "Hello" }]);
  return prepare(path.slice(0, asked + 1));
}

/** Null, with the cause on the page, if the request cannot be made. */
function prepare(history) {
  if (!connected) return null;
  try {
    dismiss();
    return requestFor(history);
  } catch (error) {
    if (!(error instanceof SettingError)) throw error;
    showMistake(error);
    return null;
  }
}

function ask(history, content) {
  const question = { role: "user", content };
  const request = prepare([...history, question]);
  if (request) answer([...history, conversation.add(history, question)], request);
  return request !== null;
}

function edit(message, content) {
  const history = conversation.before(message);
  if (message.role === "user") return ask(history, content);
  if (message.status === "writing") stop();
  conversation.add(history, { role: "assistant", content, constrained: message.constrained });
  transcript.show(conversation);
  return true;
}

function regenerate(message) {
  const history = conversation.before(message);
  const request = prepare(history);
  if (!request) return;
  conversation.discardIfEmpty(message);
  answer(history, request);
}

function choose(message) {
  conversation.choose(message);
  transcript.show(conversation);
}

async function answer(history, request) {
  stop();
  const owner = conversation;
  const controller = new AbortController();
  const reply = owner.add(history, emptyReply(request));
  setRunning(controller);
  transcript.show(owner);
  transcript.scrollToEnd();

  let frame = null;
  const draw = () => {
    frame = null;
    transcript.update(reply);
  };
  // Each save copies the whole trace, so saves grow rarer as the reply grows.
  let saver;
  const saveAfter = (delay) => {
    saver = setTimeout(() => {
      owner.save(reply);
      saveAfter(delay * 1.5);
    }, delay);
  };
  saveAfter(FIRST_SAVE_MS);
  await receive(reply, request, controller.signal, () => (frame ??= requestAnimationFrame(draw)));
  clearTimeout(saver);
  await owner.save(reply);
  draw();
  if (running === controller) setRunning(null);
  announce(ENDINGS[reply.status]);
}

function setRunning(controller) {
  running = controller;
  if (document.activeElement === byId(controller ? "send" : "stop")) prompt.focus();
  byId("send").hidden = controller !== null;
  byId("stop").hidden = controller === null;
  announce("");
}

prompt.value = settings.draft;
prompt.oninput = () => change({ draft: prompt.value });
submitOnEnter(prompt);
byId("stop").onclick = stop;
// Leaving the page cuts the connection, which would otherwise be saved as a failure.
addEventListener("beforeunload", () => void stop());
byId("composer").onsubmit = (event) => {
  event.preventDefault();
  if (!running && prompt.value.trim() && ask(conversation.path, prompt.value)) setDraft("");
};
