import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydantic import BaseModel, HttpUrl

import tokenloom
from tokenloom.testing import prefers, random_logits, scripted_model, toy_vocab, writes

VOCAB = toy_vocab()


def endless(**backend):
    script = prefers(VOCAB, "a")
    return scripted_model(VOCAB, lambda tokens: time.sleep(0.001) or script(tokens), n_ctx=10**6, **backend)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.002)


def test_many_tasks_share_batches_on_one_thread_and_get_the_plain_answers():
    script, threads = random_logits(VOCAB), set()
    model = scripted_model(VOCAB, lambda tokens: threads.add(threading.get_ident()) or script(tokens))
    plain = scripted_model(VOCAB, script, n_batch=1)
    requests = [{"prompt": f"{seed}>", "seed": seed, "max_tokens": 10} for seed in range(40)]

    async def main():
        before = threading.active_count()
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
        results = await asyncio.gather(*(model.agenerate(**request) for request in requests))
        assert threading.active_count() <= before + 3
        return results

    for _ in range(2):
        assert [r.tokens for r in asyncio.run(main())] == [plain.generate(**r).tokens for r in requests]
    assert len(threads) == 1 and threading.get_ident() not in threads
    assert max(len(set(batch.slots)) for batch in model.backend.batches) > 1


def test_a_stream_adds_up_to_its_result():
    model = scripted_model(VOCAB, writes(VOCAB, "one two é three"))

    async def main():
        async with await model.astream(">") as stream:
            first = await anext(stream)
            result = await stream.result()
            rest = await stream.read()
            assert await stream.read() == [] and [event async for event in stream] == []
        assert "".join(event.text for event in [first, *rest]) == result.text == "one two é three"

    asyncio.run(main())


@pytest.mark.parametrize("how", ["cancel generate", "cancel read", "close", "drop", "close while read"])
def test_giving_up_frees_the_slot(how):
    model = endless(n_slots=1)

    async def main():
        if how == "cancel generate":
            task = asyncio.create_task(model.agenerate(">"))
            await until(lambda: model.activity.running)
        else:
            stream = await model.astream(">")
            await anext(stream)
            task = None if how in ("close", "drop") else asyncio.create_task(stream.result())
            await asyncio.sleep(0)
        if how.startswith("cancel"):
            task.cancel()
        elif how == "drop":
            del stream
        else:
            stream.close()
        if task:
            with pytest.raises(asyncio.CancelledError if "cancel" in how else tokenloom.GenerationError):
                await task
        assert (await asyncio.wait_for(model.agenerate(">", max_tokens=3), 20)).text == "aaa"
        assert model.activity == (0, 0)

    asyncio.run(main())


def test_a_slow_start_blocks_nobody_and_leaves_nothing_when_cancelled():
    model, entered, release = endless(), threading.Event(), threading.Event()

    class Slow(tokenloom.Sampler):
        def start(self, context):
            entered.set()
            assert release.wait(20)

    async def main():
        slow = asyncio.create_task(model.agenerate(">", samplers=[Slow()]))
        await until(entered.is_set)
        assert (await model.agenerate(">", max_tokens=3)).text == "aaa"
        slow.cancel()
        release.set()

    asyncio.run(main())
    assert model.activity == (0, 0)


@pytest.mark.parametrize("error", [ValueError("boom"), SystemExit("boom")])
def test_a_failing_stage_fails_its_request_and_the_model_goes_on(error):
    model = endless()

    class Broken(tokenloom.Sampler):
        def apply(self, candidates):
            raise error

    async def main():
        with pytest.raises(tokenloom.OptionError, match="top_q"):
            await model.astream(">", top_q=1)
        with pytest.raises(tokenloom.GenerationError):
            await model.agenerate(">", samplers=[Broken()])
        with pytest.raises(tokenloom.GenerationError):
            await (await model.astream(">", samplers=[Broken()])).read()
        assert (await model.agenerate(">", max_tokens=2)).text == "aa"

    asyncio.run(main())


def test_threads_get_their_turn_beside_an_endless_stream_and_closing_ends_it():
    model = endless()

    async def main():
        stream = await model.astream(">")
        calls = [asyncio.to_thread(model.generate, ">", max_tokens=n) for n in (3, 5)]
        assert [result.text for result in await asyncio.gather(*calls)] == ["aaa", "aaaaa"]
        assert model.generate(">", max_tokens=2).text == "aa"
        await asyncio.to_thread(model.clear_cache)
        waiting = asyncio.create_task(stream.result())
        await asyncio.to_thread(model.close)
        for work in (waiting, model.agenerate(">")):
            with pytest.raises(tokenloom.ModelError, match="closed"):
                await work

    asyncio.run(main())


def test_a_stream_rests_when_its_event_loop_ends_and_goes_on_in_another():
    model = endless()
    stream = asyncio.run(model.astream(">", max_tokens=400, drafter="none"))
    model.clear_cache()
    passes = len(model.backend.batches)
    time.sleep(0.05)
    assert len(model.backend.batches) == passes
    assert asyncio.run(stream.result()).text == "a" * 400


def test_untrusted_input_cannot_set_local_fields():
    class Source(BaseModel):
        url: HttpUrl

    class Stage(tokenloom.Sampler):
        size: int = 1
        name: str = tokenloom.option("", "a model", local=True)
        files: list[Path] | None = None
        source: Source | None = None
        aliased: Path | None = tokenloom.option(None, "a file", alias="other")

    assert Stage.local_fields() == {"name", "files", "source", "aliased", "other"}
    with tokenloom.kit.untrusted():
        assert Stage(size=2).size == 2
        for name in Stage.local_fields():
            with pytest.raises(tokenloom.OptionError, match=f"{name}: only the operator"):
                Stage(**{name: "x"})
    assert Stage(name="x").name == "x"
