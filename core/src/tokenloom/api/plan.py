"""A request without its prompt, and the options through which plugins edit it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, TypeVar

from .drafter import Drafter
from .engine import KeyOrder, Layout
from .errors import OptionError
from .matcher import FreeMatcher, Grammar
from .model_view import ModelView
from .options import Options, Texts, option
from .results import Result
from .sampler import Sampler, SequenceContext
from .search import Search
from .wrappers import Wrapper

S = TypeVar("S", bound=Sampler)


class RequestOptions(Options):
    """A plugin's group of keywords, which edits each request's `Plan`.

    Each field is a keyword of `generate`, a flag of the command line and, unless it is local, an HTTP field.
    A plugin that calls `generate` itself can pass further groups as `edits=`.
    """

    order: ClassVar[int] = 0
    """Groups configure a request from the lowest order up."""

    def configure(self, plan: "Plan") -> None:
        """Changes the request. Runs for every request, whether or not a field was given."""
        raise NotImplementedError


class GenerateOptions(Options):
    """The keywords of `generate` that core itself reads."""

    grammar: Any = option(None, "grammar text, a JSON Schema dict, a type or a Grammar", flags=[])
    grammar_root: str | None = option(None, "the rule that a GBNF grammar starts from", serves="grammar")
    layout: Layout = option("auto", "the whitespace of JSON output")
    key_order: KeyOrder = option("auto", "the order in which JSON keys may be written")
    wrappers: tuple[Wrapper, ...] = option((), "grammars around the request's own", flags=[], local=True)
    edits: tuple[RequestOptions, ...] = option((), "further groups that edit the plan", flags=[], local=True)
    samplers: Any = option(None, "the chain, such as top_k:40,temperature:0.8")
    drafter: Any = option("auto", "for speculative decoding: auto, none, or a drafter with its options")
    search: Any = option(None, "a search with its options, such as beam:4")
    seed: int | None = option(
        None, "makes a run repeatable; random if absent or -1", flags=["-s", "--seed"], ge=-1, lt=2**64
    )
    max_tokens: int | None = option(
        None,
        "the most tokens to generate; until the context is full if absent or -1",
        flags=["-n", "--n-predict", "--max-tokens"],
        ge=-1,
    )
    stop: Texts | None = option(None, "text that ends the output and is cut from it", max_length=256)
    logprobs: int | None = option(
        None, "report log-probabilities, with this many alternatives", ge=0, le=1000
    )
    prompt_logprobs: int | None = option(
        None, "like logprobs, for the prompt, which then skips prefix caching", ge=0, le=100
    )
    trace: bool = option(False, "record what the grammar and each stage removed", flags=[])
    fuse: bool = option(
        True, "let the chain's first cut read the logits directly; off is for tests", flags=[]
    )


@dataclass
class Plan:
    """What a request will run: its keywords, checked and resolved, without a prompt.

    `Model.plan` returns one. A plugin's `RequestOptions.configure` may replace or edit its fields.
    """

    model: ModelView
    options: GenerateOptions
    """Core's own keywords, as they were given."""
    samplers: list[Sampler]
    """The chain, in order."""
    grammar: Grammar | None
    """Compiled. From `Model.plan`, it is inside its `wrappers` already."""
    drafter: Drafter | None
    """None turns speculative decoding off."""
    finishers: list[Callable[[Result], Result]] = field(default_factory=list)
    """Each gets the result on the caller's side, and returns it or a changed copy."""
    wrappers: list[Wrapper] = field(default_factory=list)
    """Grammars to put around `grammar`, nested by their layers."""
    search: Search | None = None
    call_schemas: list[dict[str, Any]] = field(default_factory=list)
    """For each call that the output may hold, the JSON Schema of its arguments."""

    def fill(
        self,
        kind: type[S],
        options: Options,
        fields: Mapping[str, str],
        *,
        at: int | None = None,
        defaults: Mapping[str, Any] = {},
    ) -> list[S]:
        """Sets the chain's stages of this kind from `options`. `fields` has each keyword's field.

        If a keyword is given and the chain lacks the stage, it is added: last, or `at` this index.
        """
        given = {
            name: value for word, name in fields.items() if (value := getattr(options, word)) is not None
        }
        if given and not any(isinstance(stage, kind) for stage in self.samplers):
            self.samplers.insert(len(self.samplers) if at is None else at, kind.model_construct())
        keywords, stages = {name: word for word, name in fields.items()}, []
        for index, stage in enumerate(self.samplers):
            if isinstance(stage, kind):
                own = {name: getattr(stage, name) for name in stage.model_fields_set}
                try:
                    stages.append(type(stage)(**{**defaults, **own, **given}) if given or defaults else stage)
                except OptionError as error:
                    raise OptionError(
                        error.reason, option=keywords.get(error.option or "", error.option)
                    ) from None
                for name in own.keys() & given.keys():
                    if own[name] != getattr(stages[-1], name):
                        raise OptionError(f"{keywords[name]} is given in samplers too")
                self.samplers[index] = stages[-1]
        return stages

    def wrapped(self, context: SequenceContext | None = None) -> Grammar | None:
        """The grammar in its wrappers, which judges text. With a context, in the stages' too, for tokens."""
        stages = [stage for stage in self.samplers if context and type(stage).wrap is not Sampler.wrap]
        wrappers = [
            *(Wrapper(each.layer, partial(_in_stage, each, context)) for each in stages),
            *self.wrappers,
        ]
        grammar, vocab = self.grammar, self.model.vocab
        for wrapper in sorted(wrappers, key=lambda wrapper: wrapper.layer)[::-1]:
            grammar = wrapper.wrap(grammar or Grammar(vocab, partial(FreeMatcher, vocab)))
        return grammar


def _in_stage(stage: Sampler, context: Any, inner: Grammar) -> Grammar:
    return Grammar(inner.vocab, lambda: stage.wrap(inner.matcher(), context))
