// Sending, stopping, editing and regenerating, in the chat that is open.

import { Conversation, deleteConversation } from "./conversation.js";
import { announce, byId, dismiss, notify, singleClick, submitOnEnter } from "./dom.js";
import { showMistake, showSettings } from "./panes.js";
import { attachedPictures, detach } from "./pictures.js";
import { emptyReply, receive } from "./reply.js";
import { requestFor, requestFromRecord, seeded } from "./request.js";
import {
  change,
  forgetSettings,
  giveSettingsTo,
  openSettings,
  openUnsentSettings,
  prefer,
  SettingError,
  settings,
} from "./settings.js";
import { onMessageFromOtherTab } from "./storage.js";
import { Transcript } from "./transcript.js";
import { verdict } from "./verdict.js";

const FIRST_SAVE_MS = 2000;
const ENDINGS = { done: "The reply is finished", stopped: "Stopped", failed: "The reply failed" };

const prompt = byId("prompt");
const transcript = new Transcript({ edit, regenerate, choose });
let conversation = new Conversation();
let running = null;
let connected = false;
let checking = false;

export const currentChat = () => conversation.chat.id;

export function setConnected(value) {
  connected = value;
  byId("send").disabled = byId("show-code").disabled = !value;
}

/** Null opens a new chat. */
export async function openChat(id) {
  stop();
  const opened = (conversation = await Conversation.open(id));
  if (opened.isEmpty) openUnsentSettings();
  else openSettings(id, { wasConstrained: opened.path.at(-1)?.constrained });
  prefer({ chat: opened.isEmpty ? null : id });
  opened.onRestored = () => {
    if (opened === conversation) giveSettingsTo(currentChat());
    notify("Another tab deleted this chat. You went on with it here, so it is kept.");
  };
  showSettings(false);
  redraw();
  transcript.scrollToEnd();
}

/** Returns whether it was the open one. */
export async function removeChat(id) {
  const isOpen = id === currentChat();
  await (isOpen ? conversation.delete() : deleteConversation(id));
  forgetSettings(id);
  return isOpen;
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

/** The request that Send would make or, with nothing typed, the one that gave the last reply. */
export function requestToShow() {
  const { path } = conversation;
  const asked = path.findLastIndex((message) => message.role === "user");
  const history = path.slice(0, asked + 1);
  const { request: record, seed } = path[asked + 1] ?? {};
  if (prompt.value.trim() || asked < 0) {
    const content = prompt.value || "Hello";
    const request = prepare([...path, { role: "user", content, pictures: attachedPictures() }]);
    return request && { request, about: "For the next message, with the present settings." };
  }
  if (record)
    return { request: requestFromRecord(record, history), about: "As it was sent for the last reply." };
  const request = prepare(history);
  const about = "The last reply's own settings are not known, so these are the present ones.";
  return request && { request: { ...request, ...(seed != null && { seed }) }, about };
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

/** Like `prepare`, once the server has nothing against the settings. */
async function prepareChecked(history) {
  if (checking || !connected) return null;
  const owner = conversation;
  checking = true;
  const { mistake } = await verdict();
  checking = false;
  if (owner !== conversation) return null;
  if (mistake) showMistake(mistake);
  const request = mistake ? null : prepare(history);
  return request && seeded(request);
}

/** Returns whether it was sent. */
async function ask(history, content, pictures, onSending = () => {}) {
  const question = { role: "user", content, ...(pictures?.length && { pictures }) };
  const request = await prepareChecked([...history, question]);
  if (!request) return false;
  onSending();
  if (conversation.isEmpty) {
    giveSettingsTo(currentChat());
    prefer({ chat: currentChat() });
  }
  answer([...history, conversation.add(history, question)], request);
  return true;
}

function edit(message, content) {
  const history = conversation.before(message);
  if (message.role === "user") return ask(history, content, message.pictures);
  if (message.status === "writing") stop();
  conversation.add(history, { role: "assistant", content, constrained: message.constrained });
  transcript.show(conversation);
  return true;
}

async function regenerate(message) {
  const history = conversation.before(message);
  const request = await prepareChecked(history);
  if (request) answer(history, request);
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

prompt.oninput = () => change({ draft: prompt.value });
submitOnEnter(prompt);
byId("stop").onclick = singleClick(stop);
byId("send").onclick = singleClick(() => {});
// Leaving the page cuts the connection, which would otherwise be saved as a failure.
addEventListener("beforeunload", () => void stop());
byId("composer").onsubmit = (event) => {
  event.preventDefault();
  const text = prompt.value;
  const pictures = attachedPictures();
  if (running || !(text.trim() || pictures.length)) return;
  ask(conversation.path, text, pictures, () => {
    // Whatever is typed while the settings are being checked stays in the box.
    setDraft(prompt.value.replace(text, ""));
    detach(pictures);
  });
};
onMessageFromOtherTab((message) => {
  if (message.chat !== currentChat()) return;
  conversation.adopt(message);
  transcript.show(conversation);
});
