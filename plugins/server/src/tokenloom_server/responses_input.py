"""From a request of OpenAI's Responses API to a conversation and its options."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from tokenloom import OptionError, Options

from .bodies import Alternatives, JobBody
from .fields import Fields, content_of, each_of, labelled, merge, refuse_others
from .replies import Json
from .response_store import ResponseStore

_LOGPROBS = "message.output_text.logprobs"
_LABELS = {"failed": "Error: ", "incomplete": "Incomplete: "}
_TEXTS = ("input_text", "output_text", "reasoning_text", "summary_text", "text")


class ResponsesBody(JobBody):
    # These steer OpenAI's own tools, routing and caches, or would only shorten the prompt.
    harmless = (
        "access_programs", "client_metadata", "context_management", "max_tool_calls", "storage_routing",
        "stream_options",
    )  # fmt: skip
    input: str | list[Any] = Field([])
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool = True
    background: Literal[False] = False
    include: tuple[str, ...] = ()
    top_logprobs: Alternatives | None = None
    max_output_tokens: int | None = Field(None, ge=0)
    metadata: dict[str, Any] = Field({})
    prompt_cache_options: dict[str, Any] = Field({})
    reasoning: dict[str, Any] = Field({})
    text: dict[str, Any] = Field({})
    tools: tuple[Any, ...] = ()
    tool_choice: str | dict[str, Any] | None = None
    truncation: Literal["auto", "disabled"] = "disabled"

    @property
    def alternatives(self) -> int | None:
        return self.top_logprobs or (0 if _LOGPROBS in self.include else None)

    @property
    def prewarms(self) -> bool:
        """Whether it asks only for its prompt to be cached."""
        return bool(self.prompt_cache_options.get("prewarm"))

    def items(self, store: ResponseStore) -> list[Json]:
        """The conversation's items, those of earlier responses too."""
        referred: set[str] = set()

        def resolved(item: Any) -> Any:
            if not isinstance(item, dict):
                raise ValueError("expected an object")
            item = {name: value for name, value in item.items() if value is not None}
            if item.get("type") == "item_reference" or item.keys() == {"id"}:
                # Or a small request could stand for any amount of text.
                if (item_id := str(item.get("id"))) in referred:
                    raise ValueError(f"the item {item_id!r:.80} is given twice")
                referred.add(item_id)
                return store.item(item_id)
            _as_message(item)
            return item

        given = [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input
        earlier = store.conversation(self.previous_response_id) if self.previous_response_id else []
        if not given and not earlier and not self.instructions:
            raise OptionError("expected text, or a list of items", option="input")
        return earlier + each_of("input", given, resolved)

    def conversation(self, items: Sequence[Json]) -> list[Json]:
        messages = [{"role": "system", "content": self.instructions}] if self.instructions else []
        for message in map(_as_message, items):
            if not (messages and _joins(messages[-1], message)):
                messages.append(message)
        return messages

    def add_options(self, fields: Fields) -> None:
        refuse_others("text", self.text, "format", "verbosity")
        refuse_others("reasoning", self.reasoning, "effort", "summary", "generate_summary", "context", "mode")
        if (mode := self.reasoning.get("mode")) not in (None, "standard"):
            raise OptionError(f"only standard is supported (got {mode!r:.40})", option="reasoning.mode")
        kind = self.tool_choice.get("type") if isinstance(self.tool_choice, dict) else "function"
        if kind not in ("function", "allowed_tools"):
            raise OptionError(f"the tool type {kind!r:.60} is not supported", option="tool_choice")
        merge(
            fields,
            max_tokens=self.max_output_tokens,
            logprobs=self.alternatives,
            response_format=self.text.get("format"),
            verbosity=self.text.get("verbosity"),
            reasoning_effort=self.reasoning.get("effort"),
            tools=each_of("tools", self.tools, _tool) or None,
            tool_choice=self.tool_choice,
        )
        if self.prewarms:
            fields["max_tokens"] = 0


class ItemPage(Options):
    after: str | None = None
    limit: int = Field(20, ge=1, le=100)
    order: Literal["asc", "desc"] = "desc"


def as_listed(item: Json) -> Json:
    """With what a request may leave out, and a listed item always has."""
    item = {"type": "message", "status": "completed", **item}
    if item["type"] == "message" and isinstance(text := item["content"], str):
        part = (
            {"type": "output_text", "annotations": []}
            if item["role"] == "assistant"
            else {"type": "input_text"}
        )
        item["content"] = [{**part, "text": text}]
    return item


def _tool(given: Any) -> Json:
    match given:
        case {"type": "function", "name": str()}:
            return {key: given.get(key) for key in ("name", "description", "parameters")}
        case {"type": str(kind)} if kind != "function":
            raise ValueError(f"the tool type {kind!r:.60} is not supported: only function tools are")
    raise ValueError("expected an object with the type function and a name")


def _as_message(item: Json) -> Json:
    match {"type": "message", **item}:
        case {"type": "message", "role": str(role), "content": content}:
            return {"role": role, "content": _content(content)}
        case {"type": "function_call", "call_id": str(call_id), "name": str(name), "arguments": str(text)}:
            call = {"id": call_id, "function": {"name": name, "arguments": text}}
            return {"role": "assistant", "tool_calls": [call]}
        case {"type": "function_call_output", "output": output}:
            label = _LABELS.get(str(item.get("status")), "")
            link = {"tool_call_id": item.get("call_id"), "name": item.get("name")}
            return {"role": "tool", **link, "content": labelled(label, _content(output))}
        case {"type": "reasoning"}:
            thoughts = _content(item.get("content") or item.get("summary") or "")
            if not thoughts and item.get("encrypted_content"):
                raise ValueError("encrypted reasoning can be read only by the service that wrote it")
            return {"role": "assistant", "reasoning_content": thoughts}
        case {"type": "message" | "function_call" | "function_call_output" as kind}:
            raise ValueError(f"a {kind} item lacks a field, or has one of the wrong type")
    raise ValueError(f"an item of type {item['type']!r:.60} is not supported")


def _joins(turn: Json, message: Json) -> bool:
    """The thoughts, text and calls of one turn are items of their own. Puts them together again."""
    if turn["role"] != "assistant" or message["role"] != "assistant" or "reasoning_content" in message:
        return False
    if "tool_calls" in message:
        turn.setdefault("tool_calls", []).extend(message["tool_calls"])
    elif "content" in turn and "tool_calls" not in turn:
        return False
    elif "content" not in turn:
        turn["content"] = message["content"]
    else:
        if isinstance(turn["content"], str):
            turn["content"] = [{"type": "text", "text": turn["content"]}]
        turn["content"].append({"type": "text", "text": message["content"]})
    return True


def _content(content: Any) -> Any:
    if not isinstance(content, str | list):
        raise ValueError("expected text or a list of parts")
    return content if isinstance(content, str) else content_of(map(_part, content))


def _part(part: Any) -> Json:
    match part:
        case {"type": str(kind), "text": str(text)} if kind in _TEXTS:
            return {"type": "text", "text": text}
        case {"type": "refusal", "refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "input_image", "image_url": str(url)}:
            return {"type": "image", "image": url}
        case {"type": "input_image"}:
            raise ValueError("a part of type 'input_image' needs a data URL as its image_url")
        case {"type": "input_file", "file_data": str(data)}:
            return {"type": "file", "file": {"file_data": data, "filename": part.get("filename")}}
        case {"type": "input_file"}:
            raise ValueError(
                "a part of type 'input_file' needs its file_data: no files are stored or fetched"
            )
        case {"type": "input_audio", "input_audio": dict(sound)}:
            return {"type": "input_audio", "input_audio": sound}
        case {"type": "input_audio", "format": {"type": "audio/pcm"}}:
            raise ValueError("the format audio/pcm is not supported: send the sound as a WAV file")
        case {"type": "input_audio", "audio_url": str(url)}:
            return {"type": "audio", "audio": url}
        case {"type": "input_audio"}:
            raise ValueError("a part of type 'input_audio' needs a data URL as its audio_url")
        case {"type": str(kind)} if not kind.endswith("text"):
            raise ValueError(f"a part of type {kind!r:.40} is not supported")
    raise ValueError(f"expected a part with a type and its text (got {part!r:.80})")
