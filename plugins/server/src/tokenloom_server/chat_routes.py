"""Conversations: `/v1/chat/completions` and `/apply-template`."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

from fastapi import APIRouter, Request, Response

from tokenloom import CallDelta, Reply
from tokenloom_reasoning_budget import ReasoningControl

from .bodies import ChatBody, ControlBody
from .fields import Fields, parse_body
from .job import Progress
from .openai_shapes import OpenAiJob
from .replies import Json, json_response
from .service import service_of

router = APIRouter()


@router.post("/v1/chat/completions")
@router.post("/chat/completions")
async def chat_completions(request: Request) -> Response:
    """OpenAI's chat completions, with streaming, `n`, `logprobs`, `response_format` and tools.

    A message's parts may be `image_url`, `input_audio` and `file`, with their data in base64. Every option
    of `generate` and `chat` that is not local is a field, here and on the other routes that generate.
    These are translated:

    - `max_completion_tokens` and `n_predict` are `max_tokens`. If several are given, the smallest counts.
    - `json_schema` and `response_format` are `grammar`; give only one of the three. `json_schema: {}`, or
      a JSON `response_format` without a schema, means any object.
    - `samplers` is a chain as text, a list of names, or llama.cpp's letters such as `kpt`.
    - `grammar_triggers` are words, or llama-server's `{type, value, token}` with `grammar_lazy: true`.
    - `reasoning_budget_tokens` and `thinking_budget_tokens` are `reasoning_budget`.
      `reasoning_budget_start_tag` and `reasoning_budget_end_tags` (one tag) set the markers.
    - Thoughts come in `reasoning_content`. `reasoning_format: "none"` leaves them in `content`, between
      their markers, and `deepseek-legacy` does so only in a stream.
    - As in llama-server, a `temperature` below 0 is greedy, a `dry_base` below 1 is the default, and an
      empty stop string is skipped. `stop: []` clears the server's stop strings.
    - As in llama-server, `mirostat` turns off llama.cpp's other samplers and penalties, except
      `temperature` and `logit_bias`. To combine them, write `samplers` as a chain in text.
    - Of `n` choices, choice `i` uses `seed + i`.
    - `return_events` and `trace` add `events` to each choice or chunk: one for each token, with its text
      as `piece`. `prompt_logprobs` adds the prompt's events.

    A field that is null or cannot change the output, such as `user`, `store` or `cache_prompt`, is
    ignored. An unknown field is a 400. So is an unsupported one, unless its value asks for nothing: these
    include audio output, `lora`, `suffix`, `functions`, `n_indent` and `t_max_predict_ms`. If a plugin has
    an option of such a name, the field goes to the plugin.

    In the reply:

    - A finished choice, and a stream's last chunk, also have `complete`, `seed`, `stats` and `notes`.
    - A chunk holds all the tokens of one forward pass. A waiting stream gets a comment every 15 seconds.
    - A token that the grammar forced has the log-probability 0, and itself as the only alternative. Other
      tokens have the model's own, before the grammar and the samplers.
    - A call that the token limit cuts off ends with `finish_reason: "length"`. Without streaming it is in
      the choice's `unfinished_call`, and not in `tool_calls`.
    - `usage` does not count the end token.
    """
    return await ChatJob(request).respond()


@router.post("/apply-template")
async def apply_template(request: Request) -> Response:
    """Gives the `prompt` that the body of a chat completion renders to, and generates nothing."""
    job = await ChatJob(request).admitted()
    return json_response({"prompt": (await job.applied()).prompt})


@router.post("/v1/chat/completions/control")
async def control(request: Request) -> Response:
    """Ends the thoughts of a running chat stream, given `{"id": ..., "action": "reasoning_end"}`.

    The reply's `success` is false if no stream with that id is thinking.
    """
    body = ControlBody(**parse_body(request.state.body))
    streams = service_of(request).streams.get(body.id.removeprefix(ChatJob.id_prefix), [])
    controls = [each for stream in streams for each in stream.controls.values()]
    ended = [each.force() for each in controls if isinstance(each, ReasoningControl)]
    if any(ended):
        return json_response({"success": True})
    return json_response({"success": False, "message": "no stream with this id is thinking"})


class ChatJob(OpenAiJob[ChatBody]):
    body_type, id_prefix, kinds = ChatBody, "chatcmpl-", ("chat.completion", "chat.completion.chunk")
    _markers: tuple[str, str] | None = None
    """If set, thoughts stay in the content, between them."""

    def read(self, fields: Fields) -> Sequence[Any]:
        self._thinking: set[int] = set()
        self._announced: set[tuple[int, int]] = set()
        self.body.ask_for_events(fields)
        return [self.body.messages]

    async def admitted(self) -> Self:
        await super().admitted()
        form = self.body.reasoning_format
        if form == "none" or (form == "deepseek-legacy" and self.body.stream):
            self._markers = (await self.applied()).format.reasoning
        return self

    def message(self, index: int, outcome: Reply) -> Json:
        message = outcome.message
        if self._markers and outcome.reasoning:
            start, end = self._markers
            closed = bool(outcome.content or outcome.tool_calls or outcome.complete)
            message["content"] = start + message.pop("reasoning_content") + end * closed + outcome.content
        if outcome.tool_calls and not message["content"]:
            message["content"] = None
        cut_off = {"unfinished_call": outcome.unfinished_call} if outcome.unfinished_call else {}
        return {"message": message, **cut_off}

    def opening(self) -> Iterator[Json]:
        for index in range(self.body.n):
            yield self.first_chunk(index, {"delta": {"role": "assistant", "content": ""}})

    def part(self, progress: Progress) -> Json:
        content, reasoning = "", ""
        calls: dict[int, Json] = {}
        for delta in progress.deltas:
            content += self._marker(progress.choice, thinking=bool(delta.reasoning))
            content += delta.content + (delta.reasoning if self._markers else "")
            reasoning += "" if self._markers else delta.reasoning
            if delta.call is not None:
                call = calls.setdefault(delta.call.index, self._call(progress.choice, delta.call))
                call["function"]["arguments"] += delta.call.arguments
        if progress.outcome is not None and progress.outcome.complete:
            content += self._marker(progress.choice, thinking=False)
        fields = {"reasoning_content": reasoning, "content": content, "tool_calls": list(calls.values())}
        return {"delta": {name: value for name, value in fields.items() if value}}

    def _marker(self, choice: int, *, thinking: bool) -> str:
        if self._markers is None or thinking == (choice in self._thinking):
            return ""
        self._thinking ^= {choice}
        return self._markers[0 if thinking else 1]

    def _call(self, choice: int, delta: CallDelta) -> Json:
        """Clients join every field of a call's deltas, so its id and name must come only once."""
        call: dict[str, Any] = {"index": delta.index, "function": {"arguments": ""}}
        if (choice, delta.index) not in self._announced:
            self._announced.add((choice, delta.index))
            call |= {"id": delta.id, "type": "function", "function": {"name": delta.name, "arguments": ""}}
        return call
