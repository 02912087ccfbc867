"""Our prompts beside those of transformers' `apply_chat_template`, over the public templates. A count."""

import argparse
import copy
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import transformers
from harness import corpus, print_table
from tokenizers import Tokenizer, models

from tokenloom_chat import ChatTemplate, TemplateError

Json = dict[str, Any]

# Each of these words must reach the prompt.
WORD = re.compile(r"zq[a-z]+")
SPECIAL = {"bos_token": "<s>", "eos_token": "</s>"}


def said(role: str, word: str) -> Json:
    return {"role": role, "content": f"Some zq{word} here."}


def tool(name: str, properties: Json, **rest: Any) -> Json:
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1], **rest}
    function = {"name": name, "description": f"Does {name}job.", "parameters": parameters}
    return {"type": "function", "function": function}


def text(word: str) -> Json:
    return {"type": "string", "description": f"The zq{word}."}


def round_trip(*names: str, content: str = "") -> list[Json]:
    functions = [{"name": name, "arguments": {"zqcity": f"{name}value"}} for name in names]
    calls = [{"id": f"call0000{n}", "type": "function", "function": each} for n, each in enumerate(functions)]
    results = [
        {"role": "tool", "content": f"{name}result", "name": name, "tool_call_id": call["id"]}
        for name, call in zip(names, calls, strict=True)
    ]
    return [{"role": "assistant", "content": content, "tool_calls": calls}, *results]


SYSTEM, USER, ANSWER = said("system", "rule"), said("user", "ask"), said("assistant", "answer")
AGAIN = said("user", "again")
TOOLS = [tool(name, {"zqcity": text("place")}) for name in ("zqweather", "zqtime")]
ADDRESS = {"$defs": {"Addr": {"type": "object", "properties": {"zqstreet": text("road")}}}}
CASES: dict[str, tuple[list[Json], list[Json] | None]] = {
    "One question": ([USER], None),
    "System, three turns": ([SYSTEM, USER, ANSWER, AGAIN], None),
    "A later system message": ([SYSTEM, USER, ANSWER, said("system", "french"), AGAIN], None),
    "Two user turns in a row": ([USER, AGAIN], None),
    "Tools": ([SYSTEM, USER], TOOLS),
    "A call and its result": ([USER, *round_trip("zqweather")], TOOLS),
    "A call with text": ([USER, *round_trip("zqweather", content="A zqmoment."), ANSWER, AGAIN], TOOLS),
    "Parallel calls": ([USER, *round_trip("zqweather", "zqtime")], TOOLS),
    "A user after a result": ([USER, *round_trip("zqweather"), AGAIN], TOOLS),
    "A referenced schema": ([USER], [tool("zqship", {"zqto": {"$ref": "#/$defs/Addr"}}, **ADDRESS)]),
    "A parameter `description`": ([USER], [tool("zqfile", {"description": text("summary")})]),
}


def compare(sources: dict[str, str]) -> None:
    peer = transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), **SPECIAL)
    templates = {name: ChatTemplate(source, variables=SPECIAL) for name, source in sources.items()}
    rows, total, notes = [], Counter[str](), []
    for case, (messages, tools) in CASES.items():
        words, counts = set(WORD.findall(json.dumps([messages, tools]))), Counter[str]()
        for name, template in templates.items():
            try:
                theirs = peer.apply_chat_template(
                    copy.deepcopy(messages),
                    copy.deepcopy(tools),
                    chat_template=template.source,
                    add_generation_prompt=True,
                    tokenize=False,
                )
            except Exception:
                theirs = ""
            try:
                ours = template.apply(messages, tools=tools).prompt
            except TemplateError:
                ours = ""
            taken, whole = (words <= set(WORD.findall(str(prompt))) for prompt in (theirs, ours))
            counts.update(taken=int(taken), equal=int(taken and ours == theirs), whole=int(whole))
            if not whole or (taken and ours != theirs):
                notes.append(f"{name}, {case}: {'differs' if whole else 'NOT WHOLE'}")
        rows.append([case, *counts.values()])
        total.update(counts)
    print(f"{len(templates)} templates, transformers {transformers.__version__}.\n")
    header = ["Conversation", "Whole in transformers", "Of those, ours is equal", "Whole in ours"]
    print_table(header, [*rows, [f"All {len(CASES) * len(templates)}", *total.values()]])
    print(*notes, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="templates to compare in place of the corpus")
    files = parser.parse_args().files or [
        file
        for file in sorted((corpus() / "templates").glob("*.jinja"))
        if not re.search("-tts|translategemma", file.stem)
    ]
    compare({str(file.stem): file.read_text(encoding="utf-8") for file in files})
