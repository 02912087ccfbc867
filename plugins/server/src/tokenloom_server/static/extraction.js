// The extraction view: a text and a schema in, the text with its values marked out.

import { getJson, postJson } from "./api.js";
import { announce, byId, fill, h } from "./dom.js";
import { EXTRACTION_EXAMPLE } from "./examples.js";
import { findings } from "./findings.js";
import { JsonError, schemaText, writeJson } from "./json-text.js";
import { recall, remember } from "./memory.js";
import { mistakeIn } from "./mistakes.js";
import { settings } from "./settings.js";

const ROUTE = "v1/extract";

const inputs = { text: byId("extract-text"), schema: byId("extract-schema") };
const result = byId("findings");
const mistake = byId("extract-mistake");
let running = null;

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

async function extract() {
  const [text, schema] = [inputs.text.value, inputs.schema.value];
  setRunning(new AbortController());
  fill(mistake);
  try {
    const body = writeJson({ model: settings.model, text, schema: schemaText(schema) });
    const found = await postJson(ROUTE, body, running.signal).catch(foundAnyway);
    fill(result, findings(text, JSON.parse(schema), found));
    result.classList.toggle("stale", text !== inputs.text.value || schema !== inputs.schema.value);
    result.scrollIntoView({ block: "nearest" });
    announce("The extraction is finished");
  } catch (error) {
    if (!running.signal.aborted && !noteAbsence(error)) showFailure(error);
  }
  setRunning(null);
}

/** A refusal for a missing or ambiguous value comes with all that was read. */
function foundAnyway(error) {
  if (!error.reply?.spans) throw error;
  showFailure(error);
  return error.reply;
}

function showFailure(error) {
  const isInSchema = error instanceof JsonError || error.code === "invalid_grammar";
  fill(mistake, isInSchema ? mistakeIn(inputs.schema, error).element : h("p.failure", {}, error.message));
}

function setRunning(controller) {
  running = controller;
  result.ariaBusy = String(controller !== null);
  byId("extract").ariaDisabled = String(controller !== null);
  byId("extract").textContent = controller ? "Extracting…" : "Extract";
  byId("stop-extract").hidden = controller === null;
}

const typed = { ...EXTRACTION_EXAMPLE, ...recall("extraction") };
for (const [name, input] of Object.entries(inputs)) {
  input.value = typed[name];
  input.oninput = () => {
    remember("extraction", { [name]: input.value });
    result.classList.add("stale");
  };
}
byId("stop-extract").onclick = () => running?.abort();
byId("extract-form").onsubmit = (event) => {
  event.preventDefault();
  if (!running) extract();
};
