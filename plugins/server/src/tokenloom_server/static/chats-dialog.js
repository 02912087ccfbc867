import { byId, fill, h, iconButton } from "./dom.js";
import { listChats } from "./storage.js";

const dialog = byId("chats-dialog");
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export async function showChats({ current, open, remove }) {
  function row({ id, title, updated }) {
    const choose = async () => {
      await open(id);
      dialog.close();
    };
    const drop = async () => {
      if (!confirm(`Delete "${title}" and all its branches?`)) return;
      await remove(id);
      await draw();
      dialog.querySelector("button").focus();
    };
    const properties = { onclick: choose, ariaCurrent: String(id === current) };
    return h(
      "li",
      {},
      h(
        "button.quiet.entry",
        properties,
        h("span", { dir: "auto" }, title),
        h("time", {}, dates.format(updated)),
      ),
      iconButton("trash", `Delete ${title}`, drop),
    );
  }

  async function draw() {
    const chats = (await listChats()).sort((one, other) => other.updated - one.updated);
    fill(byId("chats"), chats.length ? chats.map(row) : h("li", {}, "None yet."));
  }

  await draw();
  dialog.showModal();
}
