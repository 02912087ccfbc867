"""Forks, signals, exits and freeing."""

import gc
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from types import SimpleNamespace

import pytest

import tokenloom
from tokenloom.testing import random_logits, scripted_model, toy_vocab
from tokenloom.testing.conformance import Oracle

VOCAB = toy_vocab()
OPTIONS = {"max_tokens": 12, "ignore_eos": True, "seed": 1}
FORKS = """
import asyncio, os, sys, threading, tokenloom
path, threads, before = sys.argv[1], int(sys.argv[2]), sys.argv[3]
model = tokenloom.load(path, n_threads=threads)
def run(model):
    if before == "async":
        return asyncio.run(model.agenerate("a", max_tokens=2))
    return model.generate("a", max_tokens=2)
if before == "running":
    inside = threading.Event()
    stuck = tokenloom.LogitsProcessor(lambda *_: (inside.set(), threading.Event().wait()))
    threading.Thread(target=lambda: model.generate("a", samplers=[stuck]), daemon=True).start()
    inside.wait()
else:
    run(model)
if os.fork() == 0:
    for each in (lambda: model, lambda: tokenloom.load(path, n_threads=threads)):
        try:
            each().clear_cache()
            print(bool(run(each()).stats), flush=True)
        except tokenloom.Error as error:
            print("spawn" if "spawn" in str(error) else error, flush=True)
    os._exit(0)
os.wait()
os._exit(0)
"""
LEAVES_A_STREAM_OPEN = """
import asyncio, time
from tokenloom.testing import *
logits = prefers(toy_vocab(), "x")
model = scripted_model(toy_vocab(), lambda tokens: time.sleep(0.05) or logits(tokens), n_ctx=10**6)
stream = asyncio.new_event_loop().run_until_complete(model.astream("a"))
print("over")
"""


def python(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", *map(str, arguments)], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize(
    ("threads", "before", "expected"),
    [
        (2, "plain", "spawn spawn"),
        (2, "async", "spawn spawn"),
        (1, "async", "True True"),
        (1, "running", "spawn True"),
    ],
)
def test_a_forked_child_gets_a_result_or_is_told_to_spawn(tiny_model, threads, before, expected):
    assert python(FORKS, tiny_model("llama"), threads, before) == expected.split()


def test_an_open_async_stream_lets_the_program_end():
    assert python(LEAVES_A_STREAM_OPEN) == ["over"]


def test_results_pickle():
    model = scripted_model(VOCAB, random_logits(VOCAB))
    result = model.generate("a", grammar=bool, logprobs=2, trace=True)
    reply = model.chat([{"role": "user", "content": "a"}], **OPTIONS)
    for each in (result, reply, model.score("a", ["b", "c"])):
        assert pickle.loads(pickle.dumps(each)) == each


@pytest.mark.parametrize("place", ["start", "apply", "accept", "draft", "pass", "finisher"])
@pytest.mark.parametrize("alone", [True, False])
def test_a_signals_exception_reaches_its_caller_alone(place, alone):
    armed = [False]

    def ring(here):
        if here == place and armed[0]:
            armed[0] = False
            signal.raise_signal(signal.SIGUSR1)

    def time_out(number, frame):
        raise TimeoutError("too slow")

    class Ringing(tokenloom.Sampler):
        def start(self, context):
            ring("start")
            return SimpleNamespace(apply=lambda _: ring("apply"), accept=lambda _: ring("accept"))

    class Drafts(Oracle):
        def start(self, context):
            return SimpleNamespace(draft=lambda room: ring("draft") or [])

    script = random_logits(VOCAB)
    model = scripted_model(VOCAB, lambda tokens: ring("pass") or script(tokens))
    anything = tokenloom.Grammar(
        VOCAB, lambda: tokenloom.kit.FreeMatcher(VOCAB), lambda text: ring("finisher")
    )
    options = {"samplers": [Ringing()], "drafter": Drafts(tokens=()), **OPTIONS}
    expected = model.generate("b", **options).tokens
    other = None if alone else model.stream("b", **options)
    before, armed[0] = signal.signal(signal.SIGUSR1, time_out), True
    try:
        with pytest.raises(TimeoutError, match="too slow"):
            model.generate(
                "a",
                grammar=anything,
                **options | {"ignore_eos": False, "logit_bias": {VOCAB.eos: 99}}
                if place == "finisher"
                else options,
            )
        assert signal.getsignal(signal.SIGUSR1) is time_out
    finally:
        signal.signal(signal.SIGUSR1, before)
    result = (other or model.stream("b", **options)).result
    assert (result.tokens, result.notes) == (expected, {})


@pytest.fixture
def without_collections():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def test_dropping_a_model_frees_its_weights(model_file, without_collections):
    model = tokenloom.load(model_file, n_ctx=256, n_threads=1)
    messages = [{"role": "user", "content": "Hi"}]
    model.chat(messages, grammar=bool, reasoning_budget=0)
    model.generate("Hi", grammar="llg:regex:@[0-9]", grammar_triggers="@", max_tokens=1)
    next(model.stream("Hi"))
    weights = weakref.ref(model.vocab.native)
    del model
    assert weights() is None


def test_a_draft_model_is_loaded_once_and_freed_on_closing(tiny_model, monkeypatch, without_collections):
    model, loaded, load = tokenloom.load(path := tiny_model("llama"), n_threads=1), [], tokenloom.load
    together = threading.Barrier(4)

    def counted(*arguments, **options):
        loaded.append(weakref.ref((draft := load(*arguments, **options)).backend))
        return draft

    monkeypatch.setattr(tokenloom, "load", counted)
    threads = [
        threading.Thread(target=lambda: (together.wait(), model.generate("a", draft_model=path, **OPTIONS)))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    model.close()
    assert [each() for each in loaded] == [None]
