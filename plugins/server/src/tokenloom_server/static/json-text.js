// JSON as the user typed it. JSON.parse says neither where a pointer leads nor, in every browser,
// where a mistake is, and parsing would round large numbers and reorder keys that look like integers.

/** A value that goes into a request exactly as typed. */
export class JsonText {
  constructor(text) {
    this.text = text;
  }
}

/** A request's body, one field a line. */
export function bodyOf(fields) {
  const written = (value) => (value instanceof JsonText ? value.text : JSON.stringify(value, null, 2));
  const lines = Object.entries(fields).map(([name, value]) => `${JSON.stringify(name)}: ${written(value)}`);
  return `{\n  ${lines.join(",\n").replaceAll("\n", "\n  ")}\n}`;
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
