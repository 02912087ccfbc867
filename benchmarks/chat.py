"""Format detection over the public templates, streaming a large argument, and required calls."""

import argparse
import statistics
import time
from typing import Literal

from harness import MODEL, corpus, print_table

import tokenloom
from tokenloom_chat import ChatTemplate, Reader

USER = {"role": "user", "content": "Save this."}
SAVE = {"name": "save", "parameters": {"properties": {"body": {"type": "string"}}, "required": ["body"]}}
STREAMED = ("Qwen-Qwen2.5-7B-Instruct", "Qwen3-Coder", "google-gemma-4-31B-it", "LFM2.5-VL", "MiniMax-M3")
QUESTIONS = ("What is the weather in Paris?", "What is 1234 + 4321?", "Is it cold in Oslo?", "Hello!")


def detection() -> None:
    sources = {
        file.stem: file.read_text(encoding="utf-8")
        for file in sorted((corpus() / "templates").glob("*.jinja"))
        if not file.stem.endswith("-tts")
    }
    registry = tokenloom.Registry.discover()
    registry.all("chat_formats")
    times: dict[str, dict[str, float]] = {"detection": {}, "Jinja's compiling": {}, "both": {}}
    for name, source in sources.items():
        began = time.perf_counter()
        template = ChatTemplate(source, registry=registry)
        compiled = time.perf_counter()
        _ = template.habits, template.format
        ended = time.perf_counter()
        for step, seconds in zip(times, (ended - compiled, compiled - began, ended - began), strict=True):
            times[step][name] = 1000 * seconds
    print(f"First use of each of {len(sources)} templates. Detection should take under 100 ms.\n")
    rows = []
    for step, each in times.items():
        slowest = max(each, key=each.__getitem__)
        median, most = statistics.median(each.values()), each[slowest]
        over = sum(value >= 100 for value in each.values())
        rows.append([step, f"{median:.1f}", f"{most:.1f} ({slowest})", f"{most / 100:.2f}x", over])
    print_table(["Step", "Median ms", "Slowest ms", "Slowest / 100 ms", "Templates over 100 ms"], rows)


def cost(reader: Reader, piece: str) -> float:
    began = time.perf_counter()
    reader.feed(piece)
    return time.perf_counter() - began


def streaming(size: int) -> None:
    line = "if a < b: total += 1\n"
    body = line * (size // len(line))
    rows = []
    for name in STREAMED:
        template = ChatTemplate((corpus() / "templates" / f"{name}.jinja").read_text(encoding="utf-8"))
        turn = {"role": "assistant", "tool_calls": [{"name": "save", "arguments": {"body": body}}]}
        applied = template.apply([USER], tools=[SAVE])
        whole = template.apply([USER, turn], tools=[SAVE], add_generation_prompt=False).prompt
        text = whole[whole.rindex(applied.triggers[0]) :]
        pieces = [text[start : start + 4] for start in range(0, len(text), 4)]
        tenth = len(pieces) // 10
        early, late = applied.reader(), applied.reader()
        for piece in pieces[:-tenth]:
            late.feed(piece)
        # The two readers take turns, so that the machine's drift hits both alike.
        costs = [(cost(early, a), cost(late, b)) for a, b in zip(pieces, pieces[-tenth:], strict=False)]
        assert late.turn.tool_calls[0].arguments == {"body": body}
        starts, ends = zip(*costs, strict=True)
        first, last = 1e6 * statistics.median(starts), 1e6 * statistics.median(ends)
        figures = [f"{first:.1f}", f"{last:.1f}", f"{last / first:.2f}x", f"{sum(ends) / sum(starts):.2f}x"]
        rows.append([name, applied.format.name, *figures])
    print(f"An argument of {len(body):,} bytes in 4-byte pieces. A piece should cost the same throughout.\n")
    print_table(
        [
            "Template",
            "Format",
            "First tenth, us",
            "Last tenth, us",
            "Last / first",
            "By means, with validation",
        ],
        rows,
    )


def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> None:
    """The current weather in a city."""


def add(a: int, b: int) -> None:
    """Adds two numbers."""


def required_calls(threads: int) -> None:
    rows = []
    with tokenloom.load(MODEL, n_ctx=1024, n_threads=threads) as model:
        for engine in ("llg", "gbnf"):
            for question in QUESTIONS:
                reply = model.chat(
                    [{"role": "user", "content": question}],
                    tools=[get_weather, add],
                    tool_choice="required",
                    tool_engine=engine,
                    samplers="greedy",
                    max_tokens=100,
                )
                calls = "; ".join(f"{call.name} {call.arguments}" for call in reply.tool_calls)
                forced = f"{reply.stats.forced} of {reply.stats.output_tokens}"
                rows.append([engine, question, reply.finish_reason, calls, forced])
    print(f'tool_choice="required" on {MODEL}.\n')
    print_table(["Engine", "Question", "Finish reason", "Valid calls", "Forced tokens"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2**20, help="bytes in the streamed argument")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    detection()
    streaming(arguments.size)
    required_calls(arguments.threads)
