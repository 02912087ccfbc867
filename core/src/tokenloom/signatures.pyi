"""`Model`'s methods as type checkers see them.

Each has two forms, as mypy reads `Literal[...]` or `A | B` as a type only where `TypeForm` stands alone.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, Literal, TypeAlias, Unpack, overload

from typing_extensions import TypeForm, TypeVar

from .api.errors import Error
from .api.matcher import Grammar
from .api.results import Result
from .keywords import ChatKeywords, Keywords
from .replies import AsyncChatStream, ChatStream, Label, Reply, Scores
from .request.prompts import Prompt
from .streams import AsyncStream, Stream

F = TypeVar("F")
Value = TypeVar("Value", default=Any)
GrammarOf: TypeAlias = Grammar[Value] | str | Mapping[str, Any] | None
Prompts: TypeAlias = Iterable[Prompt | Mapping[str, Any] | Error]

class typed_as(Generic[F]):
    def __init__(self, signature: F) -> None: ...
    def __call__(self, function: Any) -> F: ...

@overload
def generate(
    self: Any, prompt: Prompt, *, grammar: GrammarOf[Value] = ..., **options: Unpack[Keywords]
) -> Result[Value]: ...
@overload
def generate(
    self: Any, prompt: Prompt, *, grammar: TypeForm[Value], **options: Unpack[Keywords]
) -> Result[Value]: ...
@overload
def stream(
    self: Any, prompt: Prompt, *, grammar: GrammarOf[Value] = ..., **options: Unpack[Keywords]
) -> Stream[Value]: ...
@overload
def stream(
    self: Any, prompt: Prompt, *, grammar: TypeForm[Value], **options: Unpack[Keywords]
) -> Stream[Value]: ...
@overload
async def agenerate(
    self: Any, prompt: Prompt, *, grammar: GrammarOf[Value] = ..., **options: Unpack[Keywords]
) -> Result[Value]: ...
@overload
async def agenerate(
    self: Any, prompt: Prompt, *, grammar: TypeForm[Value], **options: Unpack[Keywords]
) -> Result[Value]: ...
@overload
async def astream(
    self: Any, prompt: Prompt, *, grammar: GrammarOf[Value] = ..., **options: Unpack[Keywords]
) -> AsyncStream[Value]: ...
@overload
async def astream(
    self: Any, prompt: Prompt, *, grammar: TypeForm[Value], **options: Unpack[Keywords]
) -> AsyncStream[Value]: ...
@overload
def generate_many(
    self: Any, prompts: Prompts, *, grammar: GrammarOf[Value] = ..., **options: Unpack[Keywords]
) -> Iterator[Result[Value] | Error]: ...
@overload
def generate_many(
    self: Any, prompts: Prompts, *, grammar: TypeForm[Value], **options: Unpack[Keywords]
) -> Iterator[Result[Value] | Error]: ...
@overload
def chat(
    self: Any,
    messages: Sequence[Any],
    *,
    stream: Literal[False] = ...,
    grammar: GrammarOf[Value] = ...,
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> Reply[Value]:
    """Answers a conversation of messages in OpenAI's form, through the model's chat template.

    It takes the chat options and every keyword of `generate`. With `stream=True`, it returns a `ChatStream`.
    """

@overload
def chat(
    self: Any,
    messages: Sequence[Any],
    *,
    stream: Literal[False] = ...,
    grammar: TypeForm[Value],
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> Reply[Value]: ...
@overload
def chat(
    self: Any,
    messages: Sequence[Any],
    *,
    stream: Literal[True],
    grammar: GrammarOf[Value] = ...,
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> ChatStream[Value]: ...
@overload
def chat(
    self: Any,
    messages: Sequence[Any],
    *,
    stream: Literal[True],
    grammar: TypeForm[Value],
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> ChatStream[Value]: ...
@overload
def chat(
    self: Any,
    messages: Sequence[Any],
    *,
    stream: bool,
    grammar: Any = ...,
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> Any: ...
@overload
async def achat(
    self: Any,
    messages: Sequence[Any],
    *,
    stream: Literal[False] = ...,
    grammar: GrammarOf[Value] = ...,
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> Reply[Value]:
    """`chat` for asyncio."""

@overload
async def achat(
    self: Any,
    messages: Sequence[Any],
    *,
    stream: Literal[False] = ...,
    grammar: TypeForm[Value],
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> Reply[Value]: ...
@overload
async def achat(
    self: Any,
    messages: Sequence[Any],
    *,
    stream: Literal[True],
    grammar: GrammarOf[Value] = ...,
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> AsyncChatStream[Value]: ...
@overload
async def achat(
    self: Any,
    messages: Sequence[Any],
    *,
    stream: Literal[True],
    grammar: TypeForm[Value],
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> AsyncChatStream[Value]: ...
@overload
async def achat(
    self: Any,
    messages: Sequence[Any],
    *,
    stream: bool,
    grammar: Any = ...,
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> Any: ...
@overload
def chat_many(
    self: Any,
    conversations: Iterable[Any],
    *,
    grammar: GrammarOf[Value] = ...,
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> Iterator[Reply[Value] | Error]:
    """Like `generate_many`. An item may be a dict with `messages` and options of its own."""

@overload
def chat_many(
    self: Any,
    conversations: Iterable[Any],
    *,
    grammar: TypeForm[Value],
    tools: Any = ...,
    **options: Unpack[ChatKeywords],
) -> Iterator[Reply[Value] | Error]: ...
def chat_prompt(self: Any, messages: Sequence[Any], **options: Any) -> list[Any]:
    """A conversation in the model's template: token ids, and `PromptItem`s for any pictures or sound."""

def score(self: Any, prompt: Prompt, continuations: Collection[Label]) -> Scores[Label]:
    """The model's probability for each whole continuation."""

def choose(self: Any, messages: Sequence[Any], labels: Iterable[Label], **options: Any) -> Scores[Label]:
    """Like `score`, for labels as the whole answer to a conversation."""
