"""llama.cpp's sampling flags, its chain order, and the defaults that a GGUF carries."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from pydantic import field_validator

import tokenloom
from tokenloom import Sampler, option

from .cuts import Greedy, MinP, TopK, TopP
from .logit_bias import Biases, LogitBias
from .samplers import AdaptiveP, Dry, Mirostat, MirostatV2, Penalties, Temperature, TopNSigma, Typical, Xtc

_log = logging.getLogger("tokenloom")

_DEFAULT_CHAIN: list[type[Sampler]] = [Penalties, Dry, TopNSigma, TopK, Typical, TopP, MinP, Xtc, Temperature]
_ORDER: list[type[Sampler]] = [LogitBias, *_DEFAULT_CHAIN, AdaptiveP, Mirostat, MirostatV2]

_TARGETS: dict[str, tuple[type[Sampler], str]] = {
    "temperature": (Temperature, "temperature"),
    "dynatemp_range": (Temperature, "range"),
    "dynatemp_exponent": (Temperature, "exponent"),
    "top_k": (TopK, "k"),
    "top_p": (TopP, "p"),
    "min_p": (MinP, "p"),
    "typical_p": (Typical, "p"),
    "top_n_sigma": (TopNSigma, "n"),
    "xtc_probability": (Xtc, "probability"),
    "xtc_threshold": (Xtc, "threshold"),
    "repeat_last_n": (Penalties, "last_n"),
    "repeat_penalty": (Penalties, "repeat"),
    "presence_penalty": (Penalties, "presence"),
    "frequency_penalty": (Penalties, "frequency"),
    "dry_multiplier": (Dry, "multiplier"),
    "dry_base": (Dry, "base"),
    "dry_allowed_length": (Dry, "allowed_length"),
    "dry_penalty_last_n": (Dry, "last_n"),
    "dry_sequence_breakers": (Dry, "breakers"),
    "mirostat_tau": (MirostatV2, "tau"),
    "mirostat_eta": (MirostatV2, "eta"),
    "adaptive_target": (AdaptiveP, "target"),
    "adaptive_decay": (AdaptiveP, "decay"),
    "logit_bias": (LogitBias, "biases"),
    "ignore_eos": (LogitBias, "ignore_eos"),
}
# These set an option of several stages, and add none.
_SHARED: dict[str, tuple[tuple[type[Sampler], ...], str]] = {
    "min_keep": ((Sampler,), "min_keep"),
    "penalize_prompt": ((Penalties, Dry), "prompt"),
}
_OFF = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}
_GGUF_PREFIX = "general.sampling."
_GGUF_RENAMES = {"temp": "temperature", "penalty_last_n": "repeat_last_n", "penalty_repeat": "repeat_penalty"}
_LETTERS = {
    "e": Penalties, "d": Dry, "s": TopNSigma, "k": TopK, "y": Typical, "p": TopP, "m": MinP, "x": Xtc,
    "t": Temperature, "a": AdaptiveP,
}  # fmt: skip


class DefaultChain(Sampler):
    """Stands for the stages that a request without `samplers` would get."""


class SamplingOptions(tokenloom.RequestOptions):
    """Each option fills in its stage in the chain, and adds the stage if the chain lacks it.

    One that is absent comes from the GGUF's `general.sampling.*` metadata, or else is llama.cpp's default.
    """

    order: ClassVar[int] = -100

    temperature: float | None = option(
        None, "divides the logits; 0 is greedy (0.8)", flags=["--temp", "--temperature"]
    )
    dynatemp_range: float | None = option(
        None, "how far the temperature may follow the entropy, either way (0)"
    )
    dynatemp_exponent: float | None = option(
        None, "the power of the entropy in dynamic temperature (1)", flags=["--dynatemp-exp"]
    )
    top_k: int | None = option(None, "keep this many of the likeliest tokens; 0 is off (40)")
    top_p: float | None = option(
        None, "keep the fewest tokens whose probabilities reach this sum; 1 is off (0.95)"
    )
    min_p: float | None = option(
        None, "keep tokens at least this share as likely as the best; 0 is off (0.05)"
    )
    typical_p: float | None = option(
        None,
        "the probability mass that locally typical sampling keeps; 1 is off (1)",
        flags=["--typical", "--typical-p"],
    )
    top_n_sigma: float | None = option(
        None,
        "keep logits within this many standard deviations of the best; -1 is off (-1)",
        flags=["--top-n-sigma", "--top-nsigma"],
    )
    min_keep: int | None = option(None, "the fewest tokens that a cut leaves", ge=0)
    xtc_probability: float | None = option(None, "how often XTC drops the top choices; 0 is off (0)")
    xtc_threshold: float | None = option(
        None, "the probability from which XTC counts a token as a top choice (0.1)"
    )
    repeat_last_n: int | None = option(None, "how many of the last tokens the penalties count (64)")
    repeat_penalty: float | None = option(None, "the factor against a repeated token's logit; 1 is off (1)")
    presence_penalty: float | None = option(None, "taken once from a repeated token's logit; 0 is off (0)")
    frequency_penalty: float | None = option(None, "taken from a token's logit for each repeat; 0 is off (0)")
    penalize_prompt: bool | None = option(None, "whether penalties and DRY count the prompt (they do)")
    dry_multiplier: float | None = option(
        None, "the strength of DRY, which penalizes repeated passages; 0 is off (0)"
    )
    dry_base: float | None = option(None, "the factor by which DRY's penalty grows with each token (1.75)")
    dry_allowed_length: int | None = option(None, "the longest repeat that DRY leaves alone (2)")
    dry_penalty_last_n: int | None = option(None, "how many of the last tokens DRY searches (64)")
    dry_sequence_breakers: tokenloom.Texts | None = option(
        None, "text that ends a repeat", flags=["--dry-sequence-breaker"]
    )
    mirostat: int | None = option(None, "Mirostat's version, or 0 for none (0)", ge=0, le=2)
    mirostat_tau: float | None = option(
        None, "the surprise that Mirostat aims at, in bits (5)", flags=["--mirostat-ent"]
    )
    mirostat_eta: float | None = option(None, "Mirostat's learning rate (0.1)", flags=["--mirostat-lr"])
    adaptive_target: float | None = option(
        None, "the probability that adaptive-p aims at; negative is off (-1)"
    )
    adaptive_decay: float | None = option(None, "how slowly adaptive-p forgets its earlier choices (0.9)")
    logit_bias: Biases | None = option(
        None,
        "added to logits: TOKEN+BIAS or TOKEN-BIAS, or a mapping by token id or text, where False bans",
        flags=["-l", "--logit-bias"],
    )
    ignore_eos: bool | None = option(None, "ban the end tokens")
    sampler_seq: str | None = option(
        None, "the chain as letters, such as edskypmxt", flags=["--sampler-seq", "--sampling-seq"],
        pattern=f"^[{''.join(_LETTERS)}]*$",
    )  # fmt: skip

    @field_validator("top_k")
    @classmethod
    def _all_is_off(cls, count: int | None) -> int | None:
        # llama.cpp writes "all tokens" as -1 too.
        return 0 if count == -1 else count

    def configure(self, plan: tokenloom.Plan) -> None:
        given = {name: value for name, value in vars(self).items() if value is not None}
        model = plan.model
        in_file = tuple(item for item in model.metadata.items() if item[0].startswith(_GGUF_PREFIX))
        carried = model.vocab.memo((in_file, model.registry), lambda: _usable(in_file, model.registry))
        plan.samplers = chain = self._base_chain(plan, carried)
        # Mirostat's version adds its stage; tau and eta alone do not, as in llama.cpp.
        needed = {*_by_stage(given), _mirostat(self.mirostat)} - {None if self.mirostat == 2 else MirostatV2}
        for stage_type in reversed(_ORDER):
            if stage_type in needed and stage_type not in map(type, chain):
                _insert(chain, stage_type)
        defaults = _by_stage(carried)
        for kind in dict.fromkeys(map(type, chain)):
            family = MirostatV2 if kind is Mirostat else kind
            plan.fill(kind, self, _keywords_of(kind), defaults=defaults.get(family, {}))

    def fields_filled(self, kind: type[Sampler]) -> set[str]:
        """The fields that these options set in a stage of this kind, and that a chain may not set too."""
        return {field for name, field in _keywords_of(kind).items() if getattr(self, name) is not None}

    @classmethod
    def in_force(cls, chain: Sequence[Sampler]) -> dict[str, Any]:
        """A planned chain as these options. A stage that it lacks has the values that turn it off."""
        first = {type(stage): stage for stage in reversed(chain)}
        version = 2 if MirostatV2 in first else 1 if Mirostat in first else 0
        first.setdefault(MirostatV2, first.get(Mirostat, MirostatV2()))
        values: dict[str, Any] = {"mirostat": version, "min_keep": 0, "penalize_prompt": True}
        for name, (stage_type, field) in _TARGETS.items():
            off = _OFF.get(name, stage_type.model_fields[field].default)
            values[name] = getattr(first[stage_type], field) if stage_type in first else off
        for stage in reversed(chain):
            values |= {name: getattr(stage, field) for name, field in _shared_by(type(stage)).items()}
        return values | {"temperature": 0.0} if Greedy in first else values

    def _base_chain(self, plan: tokenloom.Plan, carried: dict[str, Any]) -> list[Sampler]:
        if plan.options.samplers is None:
            return self._default_chain(carried)
        if self.sampler_seq is not None and DefaultChain() not in plan.samplers:
            raise tokenloom.OptionError("give samplers or sampler_seq, not both")
        return [
            stage
            for given in plan.samplers
            for stage in (self._default_chain(carried) if isinstance(given, DefaultChain) else [given])
        ]

    def _default_chain(self, carried: dict[str, Any]) -> list[Sampler]:
        if self.sampler_seq is not None:
            # llama.cpp runs adaptive-p last, wherever it is listed.
            return sorted((_LETTERS[letter]() for letter in self.sampler_seq), key=lambda each: each.selects)
        version = carried.get("mirostat") if self.mirostat is None else self.mirostat
        if mirostat := _mirostat(version):
            return [Temperature(), mirostat()]
        return list(carried.get("sequence") or (stage_type() for stage_type in _DEFAULT_CHAIN))


def _usable(in_file: Iterable[tuple[str, str]], registry: tokenloom.Registry) -> dict[str, Any]:
    """A file's defaults by keyword. One that cannot be used must not fail every request."""
    carried: dict[str, Any] = {}
    for key, value in in_file:
        name = _GGUF_RENAMES.get(name := key.removeprefix(_GGUF_PREFIX), name)
        for part in value.split(";") if name == "sequence" else [value]:
            try:
                if name == "sequence":
                    carried[name] = [*carried.get(name, ()), *tokenloom.kit.parse_samplers(part, registry)]
                    continue
                checked = getattr(SamplingOptions(**{name: part}), name) if name in _TARGETS else part
                for stage_type, fields in _by_stage({name: checked}).items():
                    stage_type(**fields)
                carried[name] = checked
            except tokenloom.Error as error:
                _log.warning("the model file's %s is left out: %s", key, error)
    if "sequence" in carried:
        # llama.cpp runs adaptive-p last, wherever it is listed.
        carried["sequence"].sort(key=lambda stage: stage.selects)
    return carried


def _mirostat(version: int | str | None) -> type[Sampler] | None:
    return {"1": Mirostat, "2": MirostatV2}.get(str(version))


def _keywords_of(kind: type[Sampler]) -> dict[str, str]:
    own = {name: field for name, (target, field) in _TARGETS.items() if issubclass(kind, target)}
    return own | _shared_by(kind)


def _shared_by(kind: type[Sampler]) -> dict[str, str]:
    return {
        name: field
        for name, (types, field) in _SHARED.items()
        if issubclass(kind, types) and field in kind.model_fields
    }


def _by_stage(values: dict[str, Any]) -> dict[type, dict[str, Any]]:
    fields: dict[type, dict[str, Any]] = defaultdict(dict)
    for name, value in values.items():
        if name in _TARGETS:
            stage_type, field = _TARGETS[name]
            fields[stage_type][field] = value
    return fields


def _insert(chain: list[Sampler], stage_type: type[Sampler]) -> None:
    """Puts a stage before the first that follows it in llama.cpp's order, or that ends the choice."""
    later = tuple(_ORDER[_ORDER.index(stage_type) + 1 :])
    ends = (
        index for index, stage in enumerate(chain) if isinstance(stage, (*later, Greedy)) or stage.selects
    )
    first = stage_type in (LogitBias, Penalties, Dry)
    chain.insert(0 if first else next(ends, len(chain)), stage_type())
