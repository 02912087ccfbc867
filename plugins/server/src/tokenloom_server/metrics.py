"""Prometheus metrics, under llama-server's names where it has one."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest

import tokenloom

from .models import Models

_COUNTERS: dict[str, tuple[str, Callable[[tokenloom.Stats], float]]] = {
    "llamacpp:prompt_tokens": (
        "Prompt tokens that were computed.",
        lambda s: s.prompt_tokens - s.cached_tokens,
    ),
    "llamacpp:prompt_seconds": ("Time until the first token, waiting included.", lambda s: s.prompt_seconds),
    "llamacpp:tokens_predicted": ("Generated tokens.", lambda s: s.output_tokens),
    "llamacpp:tokens_predicted_seconds": ("Time spent generating.", lambda s: s.decode_seconds),
    "llamacpp:spec_decode_num_draft_tokens": ("Drafted tokens.", lambda s: s.drafted),
    "llamacpp:spec_decode_num_accepted_tokens": ("Drafted tokens that were right.", lambda s: s.accepted),
    "tokenloom:cached_tokens": ("Prompt tokens that came from the cache.", lambda s: s.cached_tokens),
    "tokenloom:forced_tokens": ("Tokens that a grammar forced.", lambda s: s.forced),
    "tokenloom:completions": ("Finished choices.", lambda s: 1),
}
_GAUGES = {
    "llamacpp:requests_processing": "Sequences that hold a slot.",
    "llamacpp:requests_deferred": "Sequences that wait for a slot.",
    "tokenloom:model_loaded": "Whether the model is loaded.",
}


class Metrics:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._registry = registry = CollectorRegistry()
        self._counters = [
            (Counter(name, text, ["model"], registry=registry), amount)
            for name, (text, amount) in _COUNTERS.items()
        ]
        self._gauges = [Gauge(name, text, ["model"], registry=registry) for name, text in _GAUGES.items()]
        for name in models.entries:
            for counter, _ in self._counters:
                counter.labels(name)

    def record(self, model_name: str, stats: tokenloom.Stats) -> None:
        for counter, amount in self._counters:
            counter.labels(model_name).inc(amount(stats))

    def text(self) -> bytes:
        for name, entry in self._models.entries.items():
            values = (*entry.model.activity, 1) if entry.model else (0, 0, 0)
            for gauge, value in zip(self._gauges, values, strict=True):
                gauge.labels(name).set(value)
        return generate_latest(self._registry)
