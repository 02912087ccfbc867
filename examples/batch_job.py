"""Answers each row of a file as a job that resumes: stop it with Ctrl-C, and run it again."""

import json
from pathlib import Path

from pydantic import BaseModel

from tokenloom_batch import run_job


class Person(BaseModel):
    name: str
    age: int


NOTES = ["Ada is 36 years old.", "At 52, Grace took up sailing.", "Linus turned 21 today."]
notes, people = Path("notes.jsonl"), Path("people.jsonl")
if not notes.exists():
    notes.write_text("".join(json.dumps({"text": note}) + "\n" for note in NOTES))

summary = run_job(
    notes,
    people,
    "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
    template="{text} Give the person's name and age as JSON.",
    chat=True,
    grammar=Person,
    update=True,  # Also answers rows that were added or changed after the job had finished.
)
for record in map(json.loads, people.read_text().splitlines()):
    print(record.get("error") or record["value"])
print(summary)
