"""From a request of Anthropic's Messages API to a conversation and its options."""

import json
from typing import Any

from pydantic import Field

from tokenloom import OptionError

from .bodies import JobBody
from .fields import Fields, content_of, each_of, labelled, merge, refuse_others
from .replies import Json


class MessagesBody(JobBody):
    # These steer Anthropic's billing, routing and caches, or would only shorten the prompt.
    harmless = (
        "cache_control", "context_management", "diagnostics", "inference_geo", "speed", "user_profile_id",
        "workspace_id",
    )  # fmt: skip
    messages: list[Any] = Field(min_length=1)
    system: str | list[Any] = ""
    stop_sequences: tuple[str, ...] = ()
    tools: tuple[Any, ...] = ()
    tool_choice: dict[str, Any] | None = None
    thinking: dict[str, Any] | None = None
    output_config: dict[str, Any] = Field({})
    output_format: dict[str, Any] | None = None

    def conversation(self) -> list[Json]:
        system = content_of(each_of("system", _blocks(self.system), _text_part))
        messages: list[Json] = [{"role": "system", "content": system}] if system else []
        return messages + [message for turn in each_of("messages", self.messages, _turn) for message in turn]

    def add_options(self, fields: Fields) -> None:
        refuse_others("output_config", self.output_config, "format", "effort")
        merge(
            fields,
            stop=[text for text in self.stop_sequences if text] or None,
            tools=each_of("tools", self.tools, _tool) or None,
            response_format=_format(self.output_config.get("format") or self.output_format),
            reasoning_effort=self.output_config.get("effort"),
            **_tool_choice(self.tool_choice),
            **_thinking(self.thinking),
        )


def _blocks(content: Any) -> list[Any]:
    if not isinstance(content, str | list):
        raise ValueError("content must be text or a list of blocks")
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text_part(block: Any) -> Json:
    match block:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "document", "source": {"type": "text", "data": str(text)}}:
            texts = block.get("title"), block.get("context"), text
            return {"type": "text", "text": "\n".join(map(str, filter(None, texts)))}
        case {"type": "text" | "thinking" | "tool_use" | "tool_result" as kind}:
            raise ValueError(f"a {kind} block lacks a field, or cannot stand here")
        case {"type": str(kind)}:
            raise ValueError(f"a block of type {kind!r:.40} is not supported")
    raise ValueError(f"expected a block with a type (got {block!r:.80})")


def _parts(block: Any) -> list[Json]:
    match block:
        case {"type": "image", "source": {"type": "base64", "data": str(data)}}:
            return [{"type": "image", "image": f"data:;base64,{data}"}]
        case {"type": "document", "source": {"type": "base64", "data": str(data)}}:
            file = {"type": "file", "file": {"file_data": data, "filename": block.get("title")}}
            return [*_notes(block, "context"), file]
        case {"type": "document", "source": {"type": "content", "content": content}}:
            inner = (part for each in _blocks(content) for part in _parts(each))
            return [*_notes(block, "title", "context"), *inner]
        case {"type": "image" | "document" as kind, "source": {"type": "url" | "file"}} | {
            "type": "image" as kind
        }:
            raise ValueError(f"a block of type {kind!r} needs a base64 source: no URL is fetched")
    return [_text_part(block)]


def _notes(block: Json, *names: str) -> list[Json]:
    return [{"type": "text", "text": str(block[name])} for name in names if block.get(name)]


def _turn(given: Any) -> list[Json]:
    match given:
        case {"role": "assistant", "content": content}:
            return [_assistant(_blocks(content))]
        case {"role": "user" | "system" as role, "content": content}:
            return _others(role, _blocks(content))
    raise ValueError("expected an object with content, and the role user, assistant or system")


def _assistant(blocks: list[Any]) -> Json:
    parts, thoughts, calls = [], [], []
    for block in blocks:
        match block:
            case {"type": "thinking", "thinking": str(text)}:
                thoughts.append(text)
            case {"type": "tool_use", "id": str(call_id), "name": str(name), "input": dict(arguments)}:
                calls.append({"id": call_id, "function": {"name": name, "arguments": arguments}})
            case _:
                parts.append(_text_part(block))
    said = {"content": content_of(parts), "reasoning_content": "\n".join(thoughts), "tool_calls": calls}
    return {"role": "assistant", **said}


def _others(role: str, blocks: list[Any]) -> list[Json]:
    """Results come first, as templates want them right after the calls."""
    results, parts = [], []
    for block in blocks:
        match block:
            case {"type": "tool_result", "tool_use_id": str(call_id)}:
                result = content_of(
                    part for each in _blocks(block.get("content") or "") for part in _parts(each)
                )
                result = labelled("Error: " if block.get("is_error") else "", result)
                results.append({"role": "tool", "tool_call_id": call_id, "content": result})
            case _:
                parts += _parts(block)
    return [*results, {"role": role, "content": content_of(parts)}] if parts or not results else results


def _tool(given: Any) -> Json:
    match given:
        case {"type": str(kind)} if kind != "custom":
            raise ValueError(
                f"the tool type {kind!r:.60} is not supported: only tools with an input_schema are"
            )
        case {"name": str(name), "input_schema": dict(schema)}:
            description = given.get("description") or ""
            if examples := given.get("input_examples"):
                description = f"{description}\nExamples: {json.dumps(examples, ensure_ascii=False)}"
            return {"name": name, "description": description, "parameters": schema}
    raise ValueError("expected an object with a name and an input_schema")


def _tool_choice(given: Json | None) -> Fields:
    choice: Any
    match given:
        case None:
            return {}
        case {"type": "auto" | "none" | "any" as kind}:
            choice = "required" if kind == "any" else kind
        case {"type": "tool", "name": str(name)}:
            choice = {"name": name}
        case _:
            raise OptionError("expected the type auto, any or none, or tool and a name", option="tool_choice")
    return {
        "tool_choice": choice,
        "parallel_tool_calls": False if given.get("disable_parallel_tool_use") else None,
    }


def _thinking(given: Json | None) -> Fields:
    match given:
        case None:
            return {}
        case {"type": "enabled", "budget_tokens": int(budget)} if budget >= 0:
            return {"enable_thinking": True, "reasoning_budget": budget}
        case {"type": "adaptive" | "disabled" | "between_tools" as kind}:
            return {"enable_thinking": kind == "adaptive"}
    raise OptionError(
        "expected the type adaptive, between_tools or disabled, or enabled and budget_tokens",
        option="thinking",
    )


def _format(given: Any) -> Json | None:
    match given:
        case None:
            return None
        case {"type": "json_schema", "schema": dict(schema)}:
            return {"type": "json_schema", "schema": schema}
    raise OptionError("its format needs the type json_schema and a schema", option="output_config")
