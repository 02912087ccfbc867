export const EXAMPLES = [
  {
    title: "Extract a contact",
    kind: "json_schema",
    prompt:
      "Extract the contact as JSON: Ingrid Halvorsen, 41, is a marine biologist at the Bergen Institute of " +
      "Ocean Research. Write to ingrid.halvorsen@example.org.",
    grammar: `{
  "type": "object",
  "properties": {
    "name": {"type": "string"},
    "age": {"type": "integer"},
    "job": {"type": "string"},
    "employer": {"type": "string"},
    "email": {"type": "string"}
  },
  "required": ["name", "age", "job",
    "employer", "email"],
  "additionalProperties": false
}`,
  },
  {
    title: "Judge a review",
    kind: "gbnf:",
    prompt: "Is this review positive, negative or mixed? The soup was cold and the waiter ignored us.",
    grammar: `root ::= verdict "\\nReason: " reason
verdict ::= "Verdict: " (
  "positive" | "negative" | "mixed"
)
reason ::= [A-Z] [^.\\n]{10,160} "."`,
  },
  {
    title: "Name a hex colour",
    kind: "llg:regex:",
    prompt: "What is the hex code of pure red?",
    grammar: "Its hex code is #[0-9A-F]{6}\\.",
  },
  {
    title: "List three things",
    kind: "llg:lark:",
    prompt: "List three things to pack for a hike.",
    grammar: `start: item "\\n" item "\\n" item
item: "- " /[A-Z][a-z ]{2,40}/`,
  },
];

/** `part` is "grammar" or "prompt". */
export const isExample = (part, text) => EXAMPLES.some((example) => example[part] === text);

export const EXTRACTION_EXAMPLE = {
  text: "Please book a table for 4 people at Casa Lucio in Madrid next Friday. The name is Ingrid Halvorsen.",
  schema: `{
  "type": "object",
  "properties": {
    "restaurant": {"type": "string"},
    "city": {"type": "string"},
    "day": {"type": "string"},
    "party_size": {"type": "integer"},
    "guest_name": {"type": "string"},
    "phone": {"type": "string"}
  }
}`,
};
