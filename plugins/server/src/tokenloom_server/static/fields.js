// From the JSON Schema of a plugin's options to fields, and between a field's value and its text.

import { JsonText, parseJson, writeJson } from "./json-text.js";
import { SettingError } from "./settings.js";

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

export function fieldsOf(schema) {
  return Object.entries(schema?.properties ?? {}).map(([name, property]) => {
    const shape = shapeOf(property, schema);
    const choices = shape.enum ?? (shape.type === "boolean" ? [true, false] : null);
    const required = schema.required?.includes(name) ?? false;
    return { ...shape, name, choices, required, kind: choices ? "choice" : kindOf(shape) };
  });
}

/** Follows a reference, and reads "X or null" as X. */
function shapeOf({ $ref, anyOf, ...own }, root) {
  const branches = anyOf?.filter((branch) => branch.type !== "null");
  if ($ref) return { ...root.$defs?.[$ref.split("/").pop()], ...own };
  return branches?.length === 1 ? { ...shapeOf(branches[0], root), ...own } : own;
}

function kindOf({ type, items }) {
  if (type === "array")
    return items && !items.$ref && (items.type ?? "string") === "string" ? "lines" : "json";
  return { integer: "number", number: "number", string: "text", object: "json" }[type] ?? "any";
}

export function textOf(field, value) {
  if (value == null) return "";
  if (field.kind === "lines" && value.length) return [value].flat().map(quotedIfUnclear).join("\n");
  const readsAsJson = field.kind === "any" && parsed(value) !== undefined;
  return typeof value === "string" && !readsAsJson ? value : writeJson(value, "");
}

const quotedIfUnclear = (text) => (/^["[\s]|\s$|[\n\r]|\\[nrt]/.test(text) ? JSON.stringify(text) : text);

/** Undefined for a blank field. Throws a RangeError that says what the field takes. */
export function valueOf(field, text) {
  // Spaces are text like any other, where text is wanted.
  const content = { text, any: text, lines: text.replaceAll("\n", "") }[field.kind] ?? text.trim();
  if (content !== "") return READERS[field.kind](text, field);
  if (field.required) throw new RangeError("needs a value");
  return undefined;
}

/** The values of the fields that are not blank. `owner` and `section` say where a mistake is. */
export function valuesOf(fields, texts, owner, section) {
  const entries = fields.map((field) => {
    try {
      return [field.name, valueOf(field, texts[field.name] ?? "")];
    } catch (error) {
      throw new SettingError(`${owner}: ${field.name} ${error.message}.`, section);
    }
  });
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

const READERS = {
  text: (text) => text,
  any: (text) => parsed(text) ?? text,
  json: (text) => parsed(text) ?? refuse("must be JSON"),
  choice: (text, field) =>
    field.choices.find((choice) => textOf(field, choice) === text) ?? refuse("is not one of the choices"),

  lines(text, { items, maxItems }) {
    const whole = parsed(text);
    const isList = Array.isArray(whole) && (!items.type || whole.every((item) => typeof item === "string"));
    const unquoted = (line) => (typeof parsed(line) === "string" ? parsed(line) : unescaped(line));
    const lines = isList ? whole : text.split("\n").filter(Boolean).map(unquoted);
    if (items.minLength && lines.includes("")) refuse("cannot hold an empty text");
    if (lines.length > maxItems) refuse(`takes at most ${maxItems} lines`);
    return lines;
  },

  number(text, { type, minimum, maximum, exclusiveMinimum, exclusiveMaximum }) {
    const value = DECIMAL.test(text.trim()) ? Number(text) : NaN;
    if (type === "integer" && !Number.isInteger(value)) refuse("must be a whole number");
    if (!Number.isFinite(value)) refuse("must be a number, such as 0.5");
    if (value < minimum) refuse(`must be at least ${minimum}`);
    if (value > maximum) refuse(`must be at most ${maximum}`);
    if (value <= exclusiveMinimum) refuse(`must be above ${exclusiveMinimum}`);
    if (value >= exclusiveMaximum) refuse(`must be below ${exclusiveMaximum}`);
    if (type !== "integer" || Number.isSafeInteger(value)) return value;
    return /^-?[1-9]\d*$/.test(text.trim()) ? new JsonText(text.trim()) : refuse("must be written in digits");
  },
};

/** Any other backslash stays, as a pattern needs it. */
const unescaped = (text) =>
  text.replace(/\\./g, (pair) => ("nrt".includes(pair[1]) ? parsed(`"${pair}"`) : pair));

function refuse(reason) {
  throw new RangeError(reason);
}

function parsed(text) {
  try {
    return parseJson(text);
  } catch {
    return undefined;
  }
}

/** A stage or a drafter as text. Strings go as JSON, so `,` and `:` in them stay text. */
export function specOf(name, values) {
  return [name, ...Object.entries(values).map(([key, value]) => `${key}=${writeJson(value, "")}`)].join(":");
}
