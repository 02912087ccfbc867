// Opens one document after another, saves each, and joins the parts of the page.

import { announce, byId, dismiss, equip, fill, h, notify } from "../dom.js";
import { differences } from "./cells.js";
import { Draft, keysWithDrafts } from "./draft.js";
import * as form from "./form.js";
import { showList } from "./list.js";
import { pickWords } from "./picker.js";
import { ask } from "./server.js";
import { showStatus, table } from "./status.js";
import { prepared, showDocument, showMarks, shown } from "./viewer.js";

// Nobody has checked a document in less, so an Enter this early was meant for the one before.
const GLANCE_MS = 600;
const POLL_MS = 1000;
const MOD = /Mac|iP/.test(navigator.platform) ? "⌘" : "Ctrl";

let job = null;
let draft = null;
let opening = 0;
let version = null;
let isOffline = false;
const skipped = new Set();

const setBusy = (isBusy) => (byId("confirm").ariaDisabled = String(isBusy));
const isBusy = () => byId("confirm").ariaDisabled === "true";
const fail = (text) => fill(byId("failure"), text);

/** `key` may be a promise, and null is the end. Each document is a step in the browser's history. */
async function open(key, { isNewStep = true } = {}) {
  const attempt = ++opening;
  setBusy(true);
  try {
    key = await key;
    const record = key === null ? null : await ask("record", { key });
    const made = record && (await prepared(record));
    if (attempt !== opening) return;
    if (!history.state) history.replaceState({ key, step: 0 }, "");
    else if (isNewStep && key !== history.state.key)
      history.pushState({ key, step: history.state.step + 1 }, "");
    show(record, made);
  } catch (error) {
    notify(error.message, () => (dismiss(), open(nextKey())));
  }
  setTimeout(() => attempt === opening && setBusy(false), GLANCE_MS);
}

function show(record, made) {
  draft = record && new Draft(job, record);
  byId("desk").hidden = !record;
  byId("finished").hidden = Boolean(record);
  byId("newer").hidden = true;
  byId("back").disabled = history.state.step === 0;
  if (!record) {
    fill(
      byId("left-over"),
      keysWithDrafts(job).length > 0 &&
        "Some have later changes that are not confirmed: see the drafts under Documents.",
    );
    return byId("finished").focus();
  }
  fill(byId("name"), record.name).title = record.name;
  // An error about single values shows at their fields.
  fail(record.reviewed || draft.slots.some(({ cell }) => cell.note) ? null : record.error);
  showDocument(made);
  form.showForm(draft);
  announce(record.name);
  prefetch(record.key).catch(() => "It is asked for again when it is opened.");
}

async function prefetch(after) {
  const key = await ask("next", { keys: [...skipped, after] });
  if (key === null || !(await ask("record", { key })).hasPages) return;
  await ask("page", { key });
  await ask("words", { key });
}

/** What was skipped comes again when nothing else is left. */
async function nextKey() {
  const key = await ask("next", { keys: [...skipped] });
  if (key !== null || skipped.size === 0) return key;
  skipped.clear();
  return nextKey();
}

async function confirm() {
  if (!draft || isBusy()) return;
  setBusy(true);
  fail(null);
  form.dropBlankItems();
  const [saving, attempt, sent] = [draft, opening, structuredClone(draft.form)];
  try {
    const revision = await save(saving, sent);
    saving.rebase({ ...saving.record, form: sent, revision, reviewed: true });
    refresh();
    if (attempt !== opening) return;
    // What was typed during the save is a new draft, and stays in sight.
    if (!saving.isChanged) return open(nextKey());
    form.showForm(draft);
  } catch (error) {
    if (attempt !== opening)
      return notify(`${saving.record.name} is not saved, and keeps its draft: ${error.message}`);
    if (error.record) showConflict(error.record);
    else if (error.reasons) form.showForm(draft, error.reasons);
    const isPlaced =
      error.reasons && Object.keys(error.reasons).every((id) => draft.slots.some((slot) => slot.id === id));
    fail(
      `Not saved. ${isPlaced ? "See the fields in red." : error.record ? "It was corrected elsewhere." : error.message} Your changes are kept here.`,
    );
  }
  setBusy(false);
}

/** Words that were typed over are no longer where the value stands. */
const bare = ({ text, was, span, isTyped, parts }) =>
  parts ? { parts: parts.map(bare) } : { text, was, span: isTyped ? null : span };

async function save({ record: { key }, revision }, sent) {
  try {
    return (await ask("confirm", { key, form: bare(sent), revision })).revision;
  } catch (error) {
    // Two who agree have no conflict.
    if (!error.record?.reviewed || differences(job.root, sent, error.record.form).length) throw error;
    return error.record.revision;
  }
}

function showConflict(record) {
  const rows = differences(job.root, draft.form, record.form).map((row) =>
    row.map((text) => h("bdi", {}, text || "–")),
  );
  fill(byId("versions"), table(["Field", "Mine", "Saved"], rows));
  const choice = (then) => () => (byId("conflict-dialog").close(), fail(null), then());
  byId("keep-mine").onclick = choice(() => (draft.rebase(record), confirm()));
  byId("take-theirs").onclick = choice(() => adopt(record));
  byId("conflict-dialog").showModal();
}

/** Undo brings back what this replaces. */
function adopt(record) {
  draft.change(() => (draft.form = structuredClone(record.form)));
  draft.rebase(record);
  byId("newer").hidden = true;
  form.showForm(draft);
}

/** Values never change under a person's eyes: a new reading of the open document is only offered. */
async function offerNewer() {
  const asked = draft;
  const record = await ask("record", { key: asked.record.key });
  if (asked !== draft || record.revision < draft.revision) return;
  const isOwn = record.reviewed && record.revision === draft.revision;
  const isNews = (than) => differences(job.root, than, record.form).length > 0;
  byId("newer").hidden = isOwn || !isNews(draft.record.form) || !isNews(draft.form);
  fill(
    byId("newer").firstChild,
    record.revision > draft.revision
      ? "This document was corrected elsewhere."
      : "The job now reads this document differently.",
  );
  byId("take-newer").onclick = () => adopt(record);
}

async function refresh() {
  try {
    if (!job) await start();
    const status = await ask("status");
    showStatus(status, open);
    if (draft && status.version !== version && !isBusy()) {
      await offerNewer();
      version = status.version;
    }
    if (isOffline) dismiss();
    isOffline = false;
  } catch (error) {
    if (byId("notice").textContent !== error.message) notify(error.message);
    isOffline = true;
  }
}

async function start() {
  job = await ask("job");
  fill(byId("job"), job.name);
  document.title = `${job.name} · tokenloom review`;
  await open(history.state?.key ?? nextKey());
}

function step(from, to) {
  draft.step(from, to);
  form.showForm(draft);
}

form.onFormUpdate(() => {
  const { active } = form;
  showMarks(form.marks(), active?.id);
  const state = draft.isChanged ? "Draft" : draft.record.reviewed ? "Reviewed" : "";
  fill(byId("state"), state).className = `badge ${state.toLowerCase()}`;
  byId("undo").disabled = draft.past.length === 0;
  fill(byId("guided"), active?.name);
  byId("pointing").hidden = active?.field.choices.length !== 0;
});

pickWords(
  () => ({ ...shown(), span: form.active?.cell.span }),
  (span) => {
    form.takeWords(
      span,
      shown()
        .characters.slice(...span)
        .join(""),
    );
    form.focusActive();
  },
  () => (form.active?.control ?? byId("confirm")).focus(),
);

equip();
for (const key of document.querySelectorAll("kbd")) key.textContent = key.textContent.replace("Ctrl", MOD);
for (const button of document.querySelectorAll("[data-key]"))
  button.title = `${button.title || button.textContent} (${MOD} ${button.dataset.key.toUpperCase()})`;
byId("confirm").onclick = confirm;
byId("undo").onclick = () => draft && step(draft.past, draft.future);
byId("back").onclick = () => history.back();
byId("skip").onclick = () => draft && skipped.add(draft.record.key) && open(nextKey());
byId("show-list").onclick = () => job && showList(keysWithDrafts(job), open);
byId("show-accuracy").onclick = () => byId("accuracy-dialog").showModal();
byId("show-keys").onclick = () => byId("keys-dialog").showModal();
// A click leaves the focus in the field, where the next Enter confirms and does not press the button again.
addEventListener(
  "mousedown",
  (event) => event.target.closest("button:not(dialog *)") && event.preventDefault(),
);
addEventListener("popstate", ({ state }) => {
  // A new secret pasted into this tab is a step without a state.
  if (!state) location.reload();
  else if (job) open(state.key, { isNewStep: false });
});

const redo = () => step(draft.future, draft.past);
const SHORTCUTS = {
  e: () => byId("viewer").focus(),
  g: form.goToDoubtful,
  i: form.addItem,
  d: form.removeItem,
  y: redo,
  Z: redo,
};

addEventListener("keydown", (event) => {
  // Safari ends a composition before it reports the Enter that did so, and only the code tells.
  if (event.defaultPrevented || event.isComposing || event.keyCode === 229 || event.altKey) return;
  if (document.querySelector("dialog[open]")) return;
  const hasModifier = MOD === "Ctrl" ? event.ctrlKey : event.metaKey;
  if (event.key === "Enter") {
    // A touch keyboard has no Shift+Enter, so there Enter only breaks the line.
    const isTaken =
      event.shiftKey || event.target.closest("button") || matchMedia("(pointer: coarse)").matches;
    if (isTaken && !hasModifier) return;
    event.preventDefault();
    if (!event.repeat) confirm();
  } else if (hasModifier) {
    // A keyboard with another script has the Latin letter only in the key's code.
    const letter = (/^[ -~]$/.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase();
    const name = event.shiftKey && letter !== "/" ? letter.toUpperCase() : letter;
    const button = [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === name);
    const action = button ? () => button.click() : draft && SHORTCUTS[name];
    if (!action) return;
    event.preventDefault();
    action();
  }
});

for (;;) {
  if (!document.hidden || !job) await refresh();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
