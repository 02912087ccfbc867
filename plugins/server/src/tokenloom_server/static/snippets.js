// A request as a command or a program. The API key is read from the environment, never written out.

import { JsonText, writeJson } from "./json-text.js";

const KEY_VARIABLE = "TOKENLOOM_API_KEY";
const LINE_WIDTH = 88;
// Linux refuses an argument above 128 kB, and a character takes up to three bytes.
const LONGEST_ARGUMENT = 40_000;

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curl(request, { base, keyed }) {
  const body = writeJson(request);
  return [
    `curl ${shellQuoted(`${base}/chat/completions`)}`,
    "-H 'Content-Type: application/json'",
    ...(keyed ? [`-H "Authorization: Bearer $${KEY_VARIABLE}"`] : []),
    body.length > LONGEST_ARGUMENT ? `-d @- <<'END'\n${body}\nEND` : `-d ${shellQuoted(body)}`,
  ].join(" \\\n  ");
}

export function python({ model, messages, ...extra }, { base, keyed }) {
  const modules = [extra.json_schema && "json", keyed && "os"].filter(Boolean);
  const keywords = { model, messages, ...(Object.keys(extra).length && { extra_body: extra }) };
  return [
    ...modules.map((name) => `import ${name}`),
    ...(modules.length ? [""] : []),
    "from openai import OpenAI",
    "",
    `client = OpenAI(base_url=${literal(base)}, api_key=${keyed ? `os.environ["${KEY_VARIABLE}"]` : '"none"'})`,
    "reply = client.chat.completions.create(",
    ...Object.entries(keywords).map(([name, value]) => `    ${name}=${literal(value, "    ")},`),
    ")",
    "print(reply.choices[0].message.content)",
  ].join("\n");
}

function literal(value, indent = "") {
  if (value instanceof JsonText) {
    if (/^-?\d+$/.test(value.text)) return value.text;
    return `json.loads('''${value.text.replace(/[\\']/g, "\\$&").replaceAll("\n", `\n${indent}`)}''')`;
  }
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value !== "object") return JSON.stringify(value);
  const inner = `${indent}    `;
  const [open, close] = Array.isArray(value) ? "[]" : "{}";
  const items = Object.entries(value).map(
    ([key, item]) => (open === "[" ? "" : `${literal(key)}: `) + literal(item, inner),
  );
  const line = open + items.join(", ") + close;
  if (indent.length + line.length <= LINE_WIDTH && !line.includes("\n")) return line;
  return `${open}\n${items.map((item) => `${inner}${item},\n`).join("")}${indent}${close}`;
}
