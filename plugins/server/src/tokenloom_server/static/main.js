// Connects to the server and joins the parts of the page.

import { getJson, onOtherModels } from "./api.js";
import { showChain, showChainVerdict } from "./chain-editor.js";
import * as chat from "./chat.js";
import { showChats } from "./chats-dialog.js";
import { showCode } from "./code-dialog.js";
import { showObjection } from "./controls.js";
import { byId, dismiss, equip, fill, h, isComposing, notify } from "./dom.js";
import { showDrafters, showDrafterVerdict } from "./drafter-editor.js";
import { isExample } from "./examples.js";
import { openExtraction } from "./extraction.js";
import { examples, labelOf, loadGrammar, showGrammar, showGrammarVerdict } from "./grammar-editor.js";
import { closeInspector } from "./inspector.js";
import { showOptions, showOptionsVerdict } from "./options-editor.js";
import { isOwnedElsewhere, isOwner } from "./ownership.js";
import { showSettings } from "./panes.js";
import { change, isTyping, onChange, prefer, preferences, settings } from "./settings.js";
import { showStatusLine } from "./status-line.js";
import { cancelCheck, checkSoon, onVerdict } from "./verdict.js";

let attempts = 0;
let opening = Promise.resolve();

function disconnect() {
  chat.setConnected(false);
  byId("settings").inert = true;
  cancelCheck();
  return ++attempts;
}

/** Says so if the chat's model has to be replaced, unless `isFresh`. */
async function connect({ isFresh = false } = {}) {
  const attempt = disconnect();
  dismiss();
  try {
    const names = (await getJson("v1/models")).data.map(({ id }) => id);
    if (attempt !== attempts) return;
    if (!names.includes(settings.model)) {
      if (settings.model && !isFresh)
        notify(`The server has no ${settings.model} now, so ${names[0]} is chosen.`);
      change({ model: names[0] });
    }
    showModels(names);
    byId("prompt").placeholder = "Loading the model…";
    const plugins = await getJson("plugins", { model: settings.model });
    if (attempt !== attempts) return;
    for (const show of [showGrammar, showChain, showDrafters, showOptions, showStarters]) show(plugins);
    if (!isOwner()) return;
    byId("settings").inert = false;
    chat.setConnected(true);
    checkSoon(0);
  } catch (error) {
    if (attempt === attempts) notify(error.message, () => connect());
  } finally {
    byId("prompt").placeholder = "Write a message";
  }
}

/** Each chat has settings of its own, its model among them. Null opens a new one. */
function openChat(id, manner) {
  const open = async () => {
    disconnect();
    await chat.openChat(id, manner);
    byId("system").value = byId("system-state").textContent = settings.system;
    byId("trace").checked = settings.trace;
    connect({ isFresh: chat.isEmpty() });
  };
  return (opening = opening.then(open, open));
}

async function removeChat(id) {
  if (await isOwnedElsewhere(id)) return false;
  if (await chat.removeChat(id)) await openChat(null);
  return true;
}

async function takeChatIfFree() {
  await opening;
  const id = chat.currentChat();
  if (!isOwner() && !(await isOwnedElsewhere(id)) && id === chat.currentChat()) openChat(id);
}

function showSystemVerdict(verdict) {
  byId("system").ariaInvalid = String(showObjection(verdict, "messages", "system-objection") !== "");
}

function showView() {
  const extracting = location.hash === "#extract";
  byId("extraction").hidden = !extracting;
  byId("panes").hidden = extracting;
  for (const button of document.querySelectorAll("[data-view]"))
    button.hidden = (button.dataset.view === "extraction") !== extracting;
  if (extracting) openExtraction();
}

/** A narrow screen shows only the start of a name, so its source is left out unless two would look alike. */
function showModels(names) {
  const short = names.map((name) => name.replace(/^\w+:[^/]*\//, ""));
  const labels = new Set(short).size === names.length ? short : names;
  const options = names.map((name, index) => new Option(labels[index], name));
  fill(byId("model"), options).value = settings.model;
}

function showStarters() {
  const starter = (example) =>
    h(
      "button",
      { onclick: () => useExample(example) },
      h("strong", {}, example.title),
      h("span", {}, labelOf(example.kind)),
    );
  fill(byId("starters"), examples().map(starter));
}

function useExample(example) {
  if (!loadGrammar(example)) return;
  const isOwn = settings.draft.trim() && !isExample("prompt", settings.draft);
  if (!isOwn) chat.setDraft(example.prompt);
  if (byId("starters").contains(document.activeElement)) byId("prompt").focus();
}

equip();
onVerdict(showSystemVerdict, showGrammarVerdict, showChainVerdict, showDrafterVerdict, showOptionsVerdict);
onVerdict(showStatusLine);
onChange((changes) => {
  if (!(isTyping(changes) || byId("settings").inert)) checkSoon();
});
onOtherModels(connect);
chat.onLost(disconnect);

byId("model").onchange = ({ target }) => {
  change({ model: target.value });
  connect();
};
byId("system").oninput = ({ target }) => {
  change({ system: target.value });
  byId("system-state").textContent = target.value;
};
byId("trace").onchange = ({ target }) => change({ trace: target.checked });
byId("show-tokens").checked = preferences.showTokens;
byId("show-tokens").onchange = ({ target }) => {
  prefer({ showTokens: target.checked });
  chat.redraw();
};
byId("grammar-example").onchange = ({ target }) => {
  useExample(examples().find(({ title }) => title === target.value));
  target.value = "";
};
byId("new-chat").onclick = async () => {
  await openChat(null);
  byId("prompt").focus();
};
byId("show-chats").onclick = () =>
  showChats({ current: chat.currentChat(), open: openChat, remove: removeChat });
byId("take-chat").onclick = async () => {
  await openChat(chat.currentChat(), { insists: true });
  byId("prompt").focus();
};
byId("show-code").onclick = () => {
  const shown = chat.requestToShow();
  if (shown) showCode(shown);
};
byId("show-extraction").onclick = () => (location.hash = "extract");
byId("show-chat").onclick = () => (location.hash = "");
addEventListener("hashchange", showView);
addEventListener("focus", takeChatIfFree);
addEventListener("pageshow", ({ persisted }) => persisted && openChat(chat.currentChat()));
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || isComposing(event) || document.querySelector("dialog[open]")) return;
  if (!closeInspector() && !chat.stop()) showSettings(false);
});

showView();
opening = chat.lastChat();
await openChat(await opening);
