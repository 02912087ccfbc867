"""`/tokenize` and `/detokenize`."""

import asyncio
from collections.abc import Sequence

from fastapi import APIRouter, Request, Response

import tokenloom

from .bodies import DetokenizeBody, TokenizeBody
from .fields import parse_body
from .replies import json_response
from .service import model_for

router = APIRouter()

# Some tokenizers take quadratic time on runs of line ends or control tokens.
MAX_CHARACTERS = 2**19


@router.post("/tokenize")
async def tokenize(request: Request) -> Response:
    """The `tokens` of `content`, which is text, or a list of texts and ids.

    As in llama-server, `add_special` adds the start token, `parse_special: false` keeps the names of
    control tokens as text, and `with_pieces` gives each token's text beside its id.
    """
    body = TokenizeBody(**parse_body(request.state.body))
    vocab = (await model_for(request, body.model)).vocab

    def respond() -> Response:
        parts = [body.content] if isinstance(body.content, str) else body.content
        tokens = tokens_of(vocab, parts, add_bos=body.add_special, special=body.parse_special)
        if body.with_pieces:
            return json_response(
                {"tokens": [{"id": t, "piece": _text_or_bytes(vocab.pieces[t])} for t in tokens]}
            )
        return json_response({"tokens": tokens})

    return await asyncio.to_thread(respond)


@router.post("/detokenize")
async def detokenize(request: Request) -> Response:
    """The `content` that `tokens` spell. Bytes that are not UTF-8 become U+FFFD."""
    body = DetokenizeBody(**parse_body(request.state.body))
    vocab = (await model_for(request, body.model)).vocab
    data = await asyncio.to_thread(vocab.detokenize, body.tokens)
    return json_response({"content": data.decode(errors="replace")})


def tokens_of(
    vocab: tokenloom.Vocab, parts: Sequence[str | int], *, add_bos: bool, special: bool = True
) -> list[int]:
    """Text and ids in one list. As in llama-server, a BOS comes only before text."""
    if sum(len(part) if isinstance(part, str) else 1 for part in parts) > MAX_CHARACTERS:
        raise tokenloom.OptionError(f"the text is longer than the limit of {MAX_CHARACTERS} characters")
    tokens: list[int] = []
    for part in parts:
        tokens += (
            vocab.tokenize(part, prompt=True, special=special)
            if isinstance(part, str)
            else [vocab.check(part)]
        )
    wants_bos = add_bos and vocab.add_bos and parts and isinstance(parts[0], str)
    return (
        [vocab.bos, *tokens] if wants_bos and vocab.bos is not None and tokens[:1] != [vocab.bos] else tokens
    )


def _text_or_bytes(piece: bytes) -> str | list[int]:
    try:
        return piece.decode()
    except UnicodeDecodeError:
        return list(piece)
