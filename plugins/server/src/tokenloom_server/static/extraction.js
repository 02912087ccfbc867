// The extraction view: a text and a schema in, the text with its values marked out.

import { getJson, postJson } from "./api.js";
import { announce, byId, fill, h } from "./dom.js";
import { EXTRACTION_EXAMPLE } from "./examples.js";
import { findings } from "./findings.js";
import { JsonError, parseJson, schemaText, writeJson } from "./json-text.js";
import { read, recall, remember, update } from "./memory.js";
import { mistakeIn, schemaPointer } from "./mistakes.js";
import { settings } from "./settings.js";

const ROUTE = "v1/extract";
const NAMES = ["text", "schema", "date_order", "decimal_mark", "today"];
const ADVICE = { date_order: "choose a Date order", decimal_mark: "choose a Decimal mark" };

const inputs = Object.fromEntries(NAMES.map((name) => [name, byId(`extract-${name.replace("_", "-")}`)]));
const result = byId("findings");
const mistake = byId("extract-mistake");
let running = null;
let clock;

/** Says so at once if the server cannot extract. A route that exists answers a GET with 405. */
export async function openExtraction() {
  await getJson(ROUTE).catch(noteAbsence);
}

function noteAbsence({ status, code }) {
  const isAbsent = status === 404 && code !== "model_not_found";
  byId("extract-absent").hidden = !isAbsent;
  byId("extract").disabled = isAbsent;
  return isAbsent;
}

const typed = () => Object.fromEntries(NAMES.map((name) => [name, inputs[name].value]));

/** This tab's last request, its reply as text, and whether it is still awaited. */
const keep = (run) => update(sessionStorage, "extracted", run);

async function extract(asked) {
  setRunning(new AbortController());
  fill(mistake);
  try {
    const given = Object.fromEntries(Object.entries(asked).filter(([, value]) => value));
    const body = writeJson({ ...given, schema: schemaText(asked.schema) });
    keep({ awaited: asked });
    const found = await postJson(ROUTE, body, running.signal).catch(foundAnyway);
    keep({ awaited: null, asked, reply: writeJson(found, "") });
    show(asked, found);
    (found.error ? mistake : result).scrollIntoView({ block: "nearest" });
    announce("The extraction is finished");
  } catch (error) {
    // A reload breaks the connection too, and then the request is sent again.
    if (error.status || running.signal.aborted) keep({ awaited: null });
    if (!running.signal.aborted && !noteAbsence(error)) showFailure(error);
  }
  setRunning(null);
}

function show(asked, found) {
  fill(result, findings(asked.text, JSON.parse(asked.schema), found));
  if (found.error) showFailure(found.error);
  const isStale = NAMES.some((name) => asked[name] !== inputs[name].value);
  result.classList.toggle("stale", isStale);
}

/** A refusal for a missing or ambiguous value comes with all that was read. */
function foundAnyway(error) {
  if (!error.reply?.spans) throw error;
  return error.reply;
}

function showFailure(error) {
  const isInSchema = error instanceof JsonError || error.code === "invalid_grammar";
  const { field, missing, option } = error.reply?.error ?? error;
  const advice = missing?.length ? 'take it out of "required"' : ADVICE[option];
  const message = advice ? `${error.message}. Here, ${advice}.` : error.message;
  if (!isInSchema) return fill(mistake, h("p.failure", {}, message));
  if (field != null) error.pointer = schemaPointer(inputs.schema.value, field);
  fill(mistake, mistakeIn(inputs.schema, error).element);
}

function setRunning(controller) {
  running = controller;
  result.ariaBusy = String(controller !== null);
  byId("extract").ariaDisabled = String(controller !== null);
  byId("extract").textContent = controller ? "Extracting…" : "Extract";
  byId("stop-extract").hidden = byId("extract-progress").hidden = controller === null;
  const started = Date.now();
  const tick = () =>
    fill(byId("extract-seconds"), `Reading for ${Math.round((Date.now() - started) / 1000)} s`);
  tick();
  clearInterval(clock);
  if (controller) clock = setInterval(tick, 1000);
}

const stored = { ...EXTRACTION_EXAMPLE, ...recall("extraction") };
for (const [name, input] of Object.entries(inputs)) {
  input.value = stored[name] ?? "";
  input.oninput = () => {
    remember("extraction", { [name]: input.value });
    result.classList.add("stale");
  };
}
byId("stop-extract").onclick = () => running?.abort();
byId("extract-form").onsubmit = (event) => {
  event.preventDefault();
  if (!running) extract({ model: settings.model, ...typed() });
};

const { asked, reply, awaited } = read(sessionStorage, "extracted");
if (reply) show(asked, parseJson(reply));
if (awaited) extract(awaited);
