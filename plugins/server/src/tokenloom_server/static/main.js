// Connects to the server and joins the parts of the page.

import { getJson } from "./api.js";
import { showChain } from "./chain-editor.js";
import * as chat from "./chat.js";
import { showChats } from "./chats-dialog.js";
import { showCode } from "./code-dialog.js";
import { byId, dismiss, fill, h, icon, notify } from "./dom.js";
import { showDrafters } from "./drafter-editor.js";
import { EXAMPLES } from "./examples.js";
import { examples, labelOf, loadGrammar, showGrammar } from "./grammar-editor.js";
import { closeInspector } from "./inspector.js";
import { showOptions } from "./options-editor.js";
import { showSettings } from "./panes.js";
import { change, settings } from "./settings.js";

let attempts = 0;

async function connect() {
  const attempt = ++attempts;
  chat.setConnected(false);
  byId("settings").inert = true;
  dismiss();
  try {
    const names = (await getJson("v1/models")).data.map(({ id }) => id);
    if (!names.includes(settings.model)) change({ model: names[0] });
    showModels(names);
    byId("prompt").placeholder = "Loading the model…";
    const plugins = await getJson("plugins", { model: settings.model });
    if (attempt !== attempts) return;
    for (const show of [showGrammar, showChain, showDrafters, showOptions, showStarters]) show(plugins);
    byId("settings").inert = false;
    chat.setConnected(true);
  } catch (error) {
    if (attempt === attempts) notify(error.message, connect);
  }
  byId("prompt").placeholder = "Write a message";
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
  const isOwn = settings.draft.trim() && !EXAMPLES.some(({ prompt }) => prompt === settings.draft);
  if (!isOwn) chat.setDraft(example.prompt);
  if (byId("starters").contains(document.activeElement)) byId("prompt").focus();
}

function bind(id, name, after = () => {}) {
  const input = byId(id);
  const property = input.type === "checkbox" ? "checked" : "value";
  input[property] = settings[name];
  input.oninput = () => {
    change({ [name]: input[property] });
    after();
  };
}

const showSystemState = () => (byId("system-state").textContent = settings.system);

for (const element of document.querySelectorAll("[data-icon]")) element.prepend(icon(element.dataset.icon));
for (const button of document.querySelectorAll("[data-closes]"))
  button.onclick = () => button.closest("dialog").close();

bind("model", "model", connect);
bind("system", "system", showSystemState);
bind("trace", "trace");
bind("show-tokens", "showTokens", chat.redraw);
showSystemState();

byId("grammar-example").onchange = ({ target }) => {
  useExample(examples().find(({ title }) => title === target.value));
  target.value = "";
};
byId("new-chat").onclick = async () => {
  await chat.openChat(null);
  byId("prompt").focus();
};
byId("show-chats").onclick = () =>
  showChats({ current: chat.currentChat(), open: chat.openChat, remove: chat.removeChat });
byId("show-code").onclick = () => {
  const request = chat.nextRequest();
  if (request) showCode(request);
};
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || document.querySelector("dialog[open]")) return;
  if (!closeInspector() && !chat.stop()) showSettings(false);
});

await chat.openChat(settings.chat);
await connect();
