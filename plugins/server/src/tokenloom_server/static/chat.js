// Sending, stopping, editing and regenerating, in the chat that is open.

import { beginReply } from "./api.js";
import { detach, filesRead, showAttached } from "./attachments.js";
import { Conversation, deleteConversation } from "./conversation.js";
import { announce, byId, dismiss, singleClick, submitOnEnter } from "./dom.js";
import { activeGrammar } from "./grammar-editor.js";
import { claim, isOwner, onTaken, release } from "./ownership.js";
import { showMistake, showSettings } from "./panes.js";
import { clearRefusal, showRefusal } from "./refusal.js";
import { emptyReply, receive } from "./reply.js";
import { attachmentsSent, requestFor, requestFromRecord, seeded, watchingFields } from "./request.js";
import {
  beginSettings,
  change,
  closeSettings,
  forgetSettings,
  hasOwnWork,
  onChange,
  openSettings,
  prefer,
  preferences,
  SettingError,
  settings,
  takeUnsentSettings,
} from "./settings.js";
import { onWriteByOtherTab, readChat } from "./storage.js";
import { Transcript } from "./transcript.js";
import { checkSoon, verdict } from "./verdict.js";

const FIRST_SAVE_MS = 2000;
const ENDINGS = { done: "The reply is finished", stopped: "Stopped", failed: "The reply failed" };

const prompt = byId("prompt");
const transcript = new Transcript({ edit, regenerate, choose, withhold });
let conversation = new Conversation();
/** `{controller, finished}`, from Send until the reply is stored. */
let running = null;
let connected = false;

export const currentChat = () => conversation.chat.id;

export const isEmpty = () => conversation.isEmpty;

export function setConnected(value) {
  connected = value;
  byId("send").disabled = byId("show-code").disabled = !value;
}

/** The chat to open first, or null. An earlier release's unsent chat becomes one like any other. */
export async function lastChat() {
  const last = preferences.chat;
  const wasLeftThere = !(last && (await readChat(last)));
  const unsent = takeUnsentSettings({ wasLeftThere });
  if (!unsent) return last;
  const adopted = new Conversation();
  beginSettings(adopted.chat.id, unsent);
  if (hasOwnWork()) await adopted.save();
  else if (!wasLeftThere) forgetSettings(adopted.chat.id);
  return wasLeftThere ? adopted.chat.id : last;
}

/** Null opens a new chat. One that another tab has can only be read, unless this tab `insists`. */
export async function openChat(id, manner) {
  prompt.readOnly = true;
  await settle();
  if (isOwner() && id !== currentChat() && !isWorthKeeping()) await removeChat(currentChat());
  closeSettings();
  release();
  if (id) {
    const isOwned = await claim(id, manner);
    conversation = await Conversation.open(id, isOwned);
    openSettings(id, { isOwned, wasConstrained: conversation.path.at(-1)?.constrained });
  }
  if (!id || !(isOwner() || conversation.isStored)) {
    conversation = new Conversation();
    await claim(currentChat());
    beginSettings(currentChat());
  }
  prefer({ chat: currentChat() });
  prompt.value = settings.draft;
  showAttached(conversation);
  showOwnership();
  showSettings(false);
  transcript.scrollToEnd();
}

const isWorthKeeping = () =>
  conversation.isStored && (!conversation.isEmpty || conversation.attached.length > 0 || hasOwnWork());

/** Ends what would still change the chat. */
async function settle() {
  stop();
  await Promise.all([running?.finished, filesRead()]);
}

function showOwnership() {
  prompt.readOnly = !isOwner();
  byId("elsewhere").hidden = isOwner();
  clearRefusal();
  redraw();
}

/** `listener` is called when another tab takes the open chat. */
export function onLost(listener) {
  onTaken(async () => {
    listener();
    closeSettings();
    showOwnership();
    await settle();
  });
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
  running?.controller.abort();
  return running !== null;
}

/** The request that Send would make or, with nothing typed, the one that gave the last reply. */
export function requestToShow() {
  const { path } = conversation;
  const asked = path.findLastIndex((message) => message.role === "user");
  const history = path.slice(0, asked + 1);
  const { request: record, seed } = path[asked + 1] ?? {};
  if (prompt.value.trim() || conversation.attached.length || asked < 0) {
    const content = prompt.value || "Hello";
    const request = prepare([...path, { role: "user", content, attachments: conversation.attached }]);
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
async function prepareChecked(history, signal) {
  const stopped = new Promise((resolve) => signal.addEventListener("abort", () => resolve({})));
  const { mistake } = await Promise.race([verdict(), stopped]);
  // A check that hangs must not hold up the next message.
  if (signal.aborted && connected) checkSoon();
  signal.throwIfAborted();
  if (mistake) showMistake(mistake);
  const request = mistake ? null : prepare(history);
  return request && seeded(request);
}

/** Runs `work(signal)` in place of what is running, which Stop ends. */
function run(work) {
  if (!connected) return;
  stop();
  const controller = new AbortController();
  const finished = Promise.resolve(running?.finished)
    .then(() => controller.signal.aborted || work(controller.signal))
    .finally(() => running.controller === controller && setRunning(null));
  setRunning({ controller, finished });
}

/**
 * Asks for the reply to `question`, or without one for another reply to `history`. The chat changes only
 * once the server has taken the request, so a refusal leaves everything where it was typed.
 */
async function ask(signal, history, question, onSent) {
  const turns = question ? [...history, question] : history;
  let request, reply, chunks;
  clearRefusal();
  try {
    request = await prepareChecked(turns, signal);
    if (!request) return;
    reply = emptyReply(request, activeGrammar() !== null);
    chunks = await beginReply({ ...request, ...watchingFields(request) }, signal);
  } catch (error) {
    if (signal.aborted) return;
    const isOwnFault = question && error.param === `messages[${request?.messages.length - 1}]`;
    const earlier = history.filter((message) => attachmentsSent(message).length);
    const withoutEarlier = () => {
      for (const message of earlier) withhold(message, true);
      redraw();
      run((next) => ask(next, history, question, onSent));
    };
    const mayHelp = earlier.length > 0 && [400, 413].includes(error.status) && !isOwnFault;
    return showRefusal(error, mayHelp && withoutEarlier);
  }
  const asked = question ? [...history, conversation.add(history, question)] : history;
  onSent?.();
  await follow(conversation.add(asked, reply), chunks, signal);
}

function send() {
  run(async (signal) => {
    await filesRead();
    const content = prompt.value;
    const { attached: attachments, path } = conversation;
    if (signal.aborted || !(content.trim() || attachments.length)) return;
    await ask(signal, path, { role: "user", content, ...(attachments.length && { attachments }) }, () => {
      // Whatever was typed while the server was being asked stays in the box.
      setDraft(prompt.value.replace(content, ""));
      detach(attachments);
    });
  });
}

function edit(message, content, onDone) {
  const history = conversation.before(message);
  const { role, attachments, withholds, constrained } = message;
  if (role === "user")
    return run((signal) => ask(signal, history, { role, content, attachments, withholds }, onDone));
  if (message.status === "writing") stop();
  conversation.add(history, { role, content, constrained });
  onDone();
  transcript.show(conversation);
}

function regenerate(message) {
  const history = conversation.before(message);
  run((signal) => ask(signal, history));
}

function choose(message) {
  conversation.choose(message);
  clearRefusal();
  transcript.show(conversation);
}

function withhold(message, withholds) {
  conversation.save(Object.assign(message, { withholds }));
  clearRefusal();
}

async function follow(reply, chunks, signal) {
  transcript.show(conversation);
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
      conversation.save(reply);
      saveAfter(delay * 1.5);
    }, delay);
  };
  saveAfter(FIRST_SAVE_MS);
  await receive(reply, chunks, signal, () => (frame ??= requestAnimationFrame(draw)));
  clearTimeout(saver);
  await conversation.save(reply);
  draw();
  announce(ENDINGS[reply.status]);
}

function setRunning(job) {
  running = job;
  if (document.activeElement === byId(job ? "send" : "stop")) prompt.focus();
  byId("send").hidden = job !== null;
  byId("stop").hidden = job === null;
  if (job) announce("");
}

prompt.oninput = () => change({ draft: prompt.value });
submitOnEnter(prompt);
byId("stop").onclick = singleClick(stop);
byId("send").onclick = singleClick(() => {});
// Leaving the page cuts the connection, which would otherwise be saved as a failure.
addEventListener("beforeunload", () => void stop());
byId("composer").onsubmit = (event) => {
  event.preventDefault();
  if (!running) send();
};
onChange(({ model, trace, ...typed }) => {
  if (Object.keys(typed).length && isOwner() && !conversation.isStored && hasOwnWork()) conversation.save();
  // While the page is connecting, it is not the user who changes the model.
  if (connected) clearRefusal();
});
onWriteByOtherTab(async (id) => {
  const isWatched = () => id === currentChat() && !isOwner();
  const latest = isWatched() && (await Conversation.open(id, false));
  if (!latest || !isWatched() || running) return;
  conversation = latest;
  redraw();
});
