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
    grammar: `root ::= "Verdict: " verdict "\\n"
         "Reason: " reason
verdict ::= "positive" | "negative"
          | "mixed"
reason ::= [A-Z] [^.\\n]{10,160} "."`,
  },
  {
    title: "Write a date",
    kind: "llg:regex:",
    prompt: "Apollo 11 landed on the Moon on 20 July 1969. Write that date as YYYY-MM-DD.",
    grammar: "[0-9]{4}-[01][0-9]-[0-3][0-9]",
  },
  {
    title: "List three things",
    kind: "llg:lark:",
    prompt: "List three things to pack for a hike.",
    grammar: `start: "1. " ITEM "\\n2. " ITEM "\\n3. " ITEM
ITEM: /[A-Z][a-z ]{2,40}/`,
  },
];
