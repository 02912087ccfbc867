"""The parts that responses share."""

import math
from collections.abc import Sequence
from typing import Any

from fastapi import Response
from pydantic_core import to_json

import tokenloom
from tokenloom import Reply

Json = dict[str, Any]
Outcome = tokenloom.Result | Reply


def json_response(data: Any) -> Response:
    return Response(json_bytes(data), media_type="application/json")


def json_bytes(data: Any) -> bytes:
    return to_json(data, inf_nan_mode="null", fallback=repr)


def result_of(outcome: Outcome) -> tokenloom.Result:
    return outcome.result if isinstance(outcome, Reply) else outcome


def verdict(outcome: Outcome) -> Json:
    """What tokenloom adds to a finished choice."""
    result = result_of(outcome)
    added = {"complete": outcome.complete, "seed": result.seed, "stats": result.stats, "notes": result.notes}
    return added if result.prompt_logprobs is None else added | {"prompt_logprobs": result.prompt_logprobs}


def stopping_word(vocab: tokenloom.Vocab, result: tokenloom.Result, given: Any) -> str:
    """A stop string that ended the output ends inside its last token."""
    if not result.tokens:
        return ""
    data = vocab.detokenize(result.tokens)
    last = len(data) - len(vocab.pieces[result.tokens[-1]])
    stops = tokenloom.kit.GenerateOptions(stop=given).stop or ()
    places = [(data.find(stop.encode(), max(last + 1 - len(stop.encode()), 0)), stop) for stop in stops]
    return min((place for place in places if place[0] >= 0), default=(0, ""))[1]


def usage(outcomes: Sequence[Outcome], n: int) -> Json:
    """A prompt counts once, however many choices it has."""
    prompts = [outcome.stats for outcome in outcomes[::n]]
    read = sum(stats.prompt_tokens for stats in prompts)
    written = sum(outcome.stats.output_tokens for outcome in outcomes)
    thought = sum(outcome.stats.channel_tokens.get("reasoning", 0) for outcome in outcomes)
    # The choice that started first computed the prompt, and the others found it cached.
    cached = sum(
        min(each.stats.cached_tokens for each in outcomes[i : i + n]) for i in range(0, len(outcomes), n)
    )
    return {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
        "prompt_tokens_details": {"cached_tokens": cached},
        "completion_tokens_details": {"reasoning_tokens": thought},
    }


def timings(stats: tokenloom.Stats) -> Json:
    figures: Json = {"cache_n": stats.cached_tokens}
    for phase, count, seconds in (
        ("prompt", stats.prompt_tokens - stats.cached_tokens, stats.prompt_seconds),
        ("predicted", stats.output_tokens, stats.decode_seconds),
    ):
        figures |= {
            f"{phase}_n": count,
            f"{phase}_ms": 1000 * seconds,
            f"{phase}_per_token_ms": 1000 * seconds / count if count else 0.0,
            f"{phase}_per_second": count / seconds if seconds else 0.0,
        }
    return {**figures, "draft_n": stats.drafted, "draft_n_accepted": stats.accepted}


def piece(vocab: tokenloom.Vocab, token: int) -> str:
    return vocab.pieces[token].decode(errors="backslashreplace")


def with_pieces(vocab: tokenloom.Vocab, events: Sequence[tokenloom.Event]) -> list[Json]:
    return [{**dict(event), "piece": piece(vocab, event.token)} for event in events]


def token_logprobs(
    vocab: tokenloom.Vocab, events: Sequence[tokenloom.Event], count: int, *, after_chain: bool = False
) -> list[Json]:
    """OpenAI's entries with llama-server's ids. A forced token was the only choice, so it is certain."""

    def entry(token: int, logprob: float) -> Json:
        chance = {"prob": math.exp(logprob)} if after_chain else {"logprob": logprob}
        return {"id": token, "token": piece(vocab, token), "bytes": list(vocab.pieces[token]), **chance}

    entries = []
    for event in events:
        own, top = (event.chain_logprob, event.chain_top) if after_chain else (event.logprob, event.top)
        pairs = [(event.token, 0.0)] if own is None else [(other.token, other.logprob) for other in top or ()]
        others = [entry(*pair) for pair in pairs[:count]]
        entries.append(
            {**entry(event.token, own or 0.0), "top_probs" if after_chain else "top_logprobs": others}
        )
    return entries
