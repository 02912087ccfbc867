// JSON as the user typed it. JSON.parse says neither where a pointer leads nor, in every browser,
// where a mistake is, and parsing would round large numbers and reorder keys that look like integers.

/** A value that goes into a request exactly as typed. */
export class JsonText {
  constructor(text) {
    this.text = text;
  }
}

/** Like JSON.parse, but an integer that a number cannot hold becomes a JsonText. */
export function parseJson(text) {
  const isLarge = (value, source) => /^-?\d+$/.test(source) && !Number.isSafeInteger(value);
  return JSON.parse(text, (_, value, { source } = {}) =>
    isLarge(value, source) ? new JsonText(source) : value,
  );
}

/** Like JSON.stringify, but a JsonText is written as it is. An `indent` of "" gives one line. */
export function writeJson(value, indent = "  ") {
  if (value instanceof JsonText) return value.text;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const label = (name) => (open === "[" ? "" : `${JSON.stringify(name)}:${indent && " "}`);
  const items = Object.entries(value).map(([name, item]) => label(name) + writeJson(item, indent));
  if (!indent || items.length === 0) return open + items.join(",") + close;
  return `${open}\n${indent}${items.join(",\n").replaceAll("\n", `\n${indent}`)}\n${close}`;
}

/** Throws a JsonError for text that cannot be a schema. */
export function schemaText(text) {
  // To the server, null would mean no schema.
  if (text.trim() === "null") throw new JsonError("expected an object", text.indexOf("null"));
  scanJson(text);
  return new JsonText(text.trim());
}

export class JsonError extends Error {
  constructor(message, offset) {
    super(message);
    this.offset = offset;
  }
}

const MAX_DEPTH = 500;
const BLANKS = /[ \t\r\n]*/y;
const STRING = /"[^"\\\0-\x1f]*(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4})[^"\\\0-\x1f]*)*"/y;
const SCALAR = /true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;

/** The offset of what `pointer` names, or of its nearest ancestor that exists. Throws a JsonError for bad JSON. */
export function scanJson(text, pointer = "") {
  const path = pointer
    .split("/")
    .slice(1)
    .map((part) => part.replaceAll("~1", "/").replaceAll("~0", "~"));
  let offset = 0;

  function take(pattern) {
    pattern.lastIndex = offset;
    const match = pattern.exec(text)?.[0];
    offset += match?.length ?? 0;
    return match;
  }
  function accept(mark) {
    take(BLANKS);
    return text[offset] === mark && ++offset;
  }
  function fail(expected) {
    throw new JsonError(`expected ${expected}`, offset);
  }
  function key() {
    const name = take(STRING) ?? fail("a key in double quotes");
    if (!accept(":")) fail("':'");
    return JSON.parse(name);
  }
  function value(depth, onPath) {
    if (depth > MAX_DEPTH) fail(`at most ${MAX_DEPTH} levels of nesting`);
    const closer = accept("{") ? "}" : accept("[") ? "]" : null;
    if (closer === null) {
      if (text[offset] === '"') take(STRING) ?? fail("a string that closes on its line, with valid escapes");
      else take(SCALAR) ?? fail("a value");
    } else if (!accept(closer)) {
      let index = 0;
      do {
        take(BLANKS);
        const start = offset;
        const name = closer === "}" ? key() : String(index++);
        const matches = onPath && name === path[depth];
        if (matches) found = start;
        value(depth + 1, matches);
      } while (accept(","));
      if (!accept(closer)) fail(`',' or '${closer}'`);
    }
  }

  let found = take(BLANKS).length;
  value(0, true);
  take(BLANKS);
  if (offset < text.length) fail("the end of the text");
  return found;
}
