// The messages of the branch that is shown, with their actions.

import { preview } from "./attachments.js";
import { byId, copy, fill, focusLabelled, h, iconButton, isComposing, submitOnEnter } from "./dom.js";
import { ending, figures, notes } from "./figures.js";
import { closeIfGone, inspect } from "./inspector.js";
import { isOwner } from "./ownership.js";
import { ReplyBody } from "./reply-body.js";
import { change, preferences, settings } from "./settings.js";

const FOLLOW_MARGIN = 48;

const list = byId("messages");
const scroller = byId("scroller");

export class Transcript {
  #views = [];
  #actions;

  /** `actions` has `edit(message, text, onDone)`, `withhold(message, flag)`, `regenerate` and `choose`. */
  constructor(actions) {
    this.#actions = actions;
  }

  /** Keeps the elements of the messages that are already shown, unless `anew`. */
  show(conversation, { anew = false } = {}) {
    const { path } = conversation;
    const focused = this.#views.findIndex((view) => view.element.contains(document.activeElement));
    const label = document.activeElement.ariaLabel;
    const differs = this.#views.findIndex((view, index) => anew || view.message !== path[index]);
    for (const view of differs < 0 ? [] : this.#views.splice(differs)) view.element.remove();
    for (const view of this.#views) view.showVersions(conversation.versionsOf(view.message));
    for (const message of path.slice(this.#views.length)) {
      const view = new MessageView(message, conversation, this.#actions);
      this.#views.push(view);
      list.append(view.element);
    }
    if (differs >= 0 && focused >= differs && this.#views[focused])
      focusLabelled(this.#views[focused].element, label);
    byId("welcome").hidden = path.length > 0;
    closeIfGone();
  }

  /** Follows a growing reply, unless the user has scrolled away from it. */
  update(message) {
    const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < FOLLOW_MARGIN;
    this.#views.find((view) => view.message === message)?.update();
    if (following) this.scrollToEnd();
  }

  scrollToEnd() {
    scroller.scrollTop = scroller.scrollHeight;
  }
}

class MessageView {
  #actions;
  #body;
  #author = h("h2");
  #content = h("div.content");
  #outcome = h("div.outcome");
  #figures = h("div.tally");
  #toolbar = h("div.actions");
  #status;
  #versions = "";

  constructor(message, conversation, actions) {
    this.message = message;
    this.#actions = actions;
    const isUser = message.role === "user";
    this.#body = isUser
      ? { element: h("div.text", { dir: "auto" }, message.content), update() {} }
      : new ReplyBody(message, { asTokens: preferences.showTokens, onPick: inspect });
    fill(this.#content, message.attachments && this.#attachments(), this.#body.element);
    this.showVersions(conversation.versionsOf(message));
    const header = h("header", {}, this.#author, this.#toolbar);
    this.element = h(
      `article.message.${message.role}`,
      {},
      header,
      this.#content,
      this.#outcome,
      this.#figures,
    );
    this.update();
    if (isOwner() && settings.edits[message.id] != null) this.#openEditor();
  }

  #attachments() {
    const { message } = this;
    const box = h("input", {
      type: "checkbox",
      checked: !message.withholds,
      disabled: !isOwner(),
      onchange: () => this.#actions.withhold(message, !box.checked),
    });
    const choice = h("label.check.hint", {}, box, "Include in requests");
    return h("div.attachments", {}, message.attachments.map(preview), choice);
  }

  update() {
    const { message } = this;
    this.#author.textContent = message.role === "user" ? "You" : (message.model ?? "Edited reply");
    this.#body.update();
    fill(this.#figures, figures(message));
    if (this.#status === message.status) return;
    this.#status = message.status;
    this.element.ariaBusy = String(message.status === "writing");
    const retry =
      message.status === "failed" &&
      isOwner() &&
      h("button", { onclick: () => this.#actions.regenerate(message) }, "Try again");
    fill(this.#outcome, ending(message), retry, notes(message));
  }

  showVersions(versions) {
    const ids = versions.map(({ id }) => id).join();
    if (ids === this.#versions) return;
    this.#versions = ids;
    const { message } = this;
    const index = versions.indexOf(message);
    const step = (name, label, version) =>
      iconButton(name, label, version ? () => this.#actions.choose(version) : null, {
        ariaDisabled: String(!version),
      });
    fill(
      this.#toolbar,
      isOwner() && versions.length > 1 && [
        step("left", "Previous version", versions[index - 1]),
        h("span.version", {}, `${index + 1} / ${versions.length}`),
        step("right", "Next version", versions[index + 1]),
      ],
      iconButton("copy", "Copy", (event) => copy(message.content, event.currentTarget)),
      isOwner() &&
        iconButton("edit", "Edit", () =>
          (this.#content.querySelector("textarea") ?? this.#openEditor()).focus(),
        ),
      isOwner() &&
        message.role === "assistant" &&
        iconButton("redo", "Regenerate", () => this.#actions.regenerate(message)),
    );
  }

  #openEditor() {
    const { message } = this;
    const keep = (text) => change({ edits: { [message.id]: text } });
    if (settings.edits[message.id] == null) keep(message.content);
    const area = h("textarea", {
      value: settings.edits[message.id],
      rows: 3,
      dir: "auto",
      required: true,
      ariaLabel: "Edited message",
      oninput: () => keep(area.value),
    });
    const close = () => {
      keep(null);
      form.remove();
      this.#body.element.hidden = false;
      focusLabelled(this.#toolbar, "Edit");
    };
    const form = h(
      "form.editor",
      {},
      area,
      h("button", { type: "button", onclick: close }, "Cancel"),
      h("button.primary", {}, message.role === "user" ? "Save and send" : "Save"),
    );
    form.onsubmit = (event) => {
      event.preventDefault();
      const text = area.value;
      if (!text.trim()) return;
      this.#actions.edit(message, text, () => {
        // What was typed while the server was being asked stays with the old version.
        if (settings.edits[message.id] === text) keep(null);
        byId("prompt").focus();
      });
    };
    form.onkeydown = (event) => {
      if (event.key !== "Escape" || isComposing(event)) return;
      event.stopPropagation();
      close();
    };
    submitOnEnter(area);
    this.#body.element.hidden = true;
    this.#content.append(form);
    return area;
  }
}
