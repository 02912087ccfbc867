import { byId, fill, h, iconButton } from "./dom.js";
import { draftOf } from "./settings.js";
import { listChats } from "./storage.js";

const DRAFT_LENGTH = 120;

const dialog = byId("chats-dialog");
const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** `remove(id)` returns whether it could. */
export async function showChats({ current, open, remove }) {
  function row({ id, title: sent, updated }) {
    const draft = draftOf(id).trim();
    const title = sent || (draft ? `Draft: ${[...draft].slice(0, DRAFT_LENGTH).join("")}` : "Draft");
    const choose = async () => {
      await open(id);
      dialog.close();
    };
    const drop = async () => {
      const parts = draft ? ", its branches and its unsent message" : " and all its branches";
      if (!confirm(`Delete "${title}"${sent && parts}?`)) return;
      const isRemoved = await remove(id);
      fill(byId("chats-problem"), !isRemoved && "That chat is open in another tab, so it is kept.");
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

  fill(byId("chats-problem"));
  await draw();
  dialog.showModal();
}
