"""transformers' processors in our loop give what they give in transformers' own `generate`."""

import numpy as np
import pytest
import torch
import transformers as hf

import tokenloom
from tokenloom.testing import scripted_model, toy_vocab
from tokenloom.testing.conformance import Oracle

VOCAB = toy_vocab()
END = min(VOCAB.end_tokens)
PROMPT = list(b"one two one two one")
LENGTH = 24


@pytest.fixture(scope="module")
def theirs():
    torch.manual_seed(0)
    config = hf.GPT2Config(
        vocab_size=VOCAB.size, n_embd=16, n_layer=1, n_head=2, initializer_range=0.5, eos_token_id=END
    )
    return hf.GPT2LMHeadModel(config).eval()


@pytest.fixture(scope="module")
def ours(theirs):
    def script(tokens):
        with torch.no_grad():
            return theirs(torch.tensor([tokens])).logits[0, -1].numpy()

    return scripted_model(VOCAB, script)


def their_tokens(model, processor):
    output = model.generate(
        torch.tensor([PROMPT]),
        logits_processor=processor if isinstance(processor, list) else hf.LogitsProcessorList([processor]),
        max_new_tokens=LENGTH,
        do_sample=False,
        pad_token_id=END,
        output_scores=True,
        return_dict_in_generate=True,
    )
    return [token for token in output.sequences[0, len(PROMPT) :].tolist() if token != END], output.scores


class Recording(tokenloom.Sampler):
    rows: object

    def apply(self, candidates):
        self.rows.append(row := np.full(VOCAB.size, -np.inf, np.float32))
        row[candidates.ids] = candidates.logits


PROMPT_IDS = torch.tensor([PROMPT])
PROCESSORS = [
    lambda: hf.MinLengthLogitsProcessor(30, END),
    lambda: hf.MinNewTokensLengthLogitsProcessor(len(PROMPT), 9, END),
    lambda: hf.TemperatureLogitsWarper(0.5),
    lambda: hf.RepetitionPenaltyLogitsProcessor(3.0),
    lambda: hf.EncoderRepetitionPenaltyLogitsProcessor(3.0, PROMPT_IDS),
    lambda: hf.TopPLogitsWarper(0.6),
    lambda: hf.TopKLogitsWarper(5),
    lambda: hf.TopHLogitsWarper(0.4),
    lambda: hf.MinPLogitsWarper(0.2),
    lambda: hf.TypicalLogitsWarper(0.3),
    lambda: hf.EpsilonLogitsWarper(0.01),
    lambda: hf.EtaLogitsWarper(0.01),
    lambda: hf.NoRepeatNGramLogitsProcessor(2),
    lambda: hf.EncoderNoRepeatNGramLogitsProcessor(1, PROMPT_IDS),
    lambda: hf.SequenceBiasLogitsProcessor([[[101, 7], 30.0], [[7, 8], 30.0]]),
    lambda: hf.NoBadWordsLogitsProcessor([[5], [101, 9]], END),
    lambda: hf.PrefixConstrainedLogitsProcessor(lambda _, ids: [len(ids), 200], 1),
    lambda: hf.ForcedBOSTokenLogitsProcessor(3),
    lambda: hf.ForcedEOSTokenLogitsProcessor(len(PROMPT) + 6, END),
    lambda: hf.InfNanRemoveLogitsProcessor(),
    lambda: hf.ExponentialDecayLengthPenalty((3, 1.5), END, len(PROMPT)),
    lambda: hf.LogitNormalization(),
    lambda: hf.SuppressTokensAtBeginLogitsProcessor(list(range(200)), len(PROMPT)),
    lambda: hf.SuppressTokensLogitsProcessor(list(range(200))),
    lambda: hf.WatermarkLogitsProcessor(VOCAB.size, "cpu"),
    lambda: hf.SynthIDTextWatermarkLogitsProcessor(3, [1, 2, 3], 1024, 0, 64, torch.device("cpu")),
    lambda: hf.LogitsProcessorList([hf.NoRepeatNGramLogitsProcessor(1), hf.TopKLogitsWarper(3)]),
]


@pytest.mark.parametrize("make", PROCESSORS, ids=lambda make: type(make()).__name__)
def test_the_same_tokens_and_scores(ours, theirs, make):
    expected, scores = their_tokens(theirs, make())
    rows = []
    result = ours.generate(
        PROMPT,
        samplers=[tokenloom.LogitsProcessor(make()), Recording(rows=rows), "greedy"],
        drafter=Oracle(tokens=tuple(expected)),
        max_tokens=LENGTH,
    )
    assert result.tokens == expected
    np.testing.assert_allclose(np.maximum(rows, -1e30), torch.cat(scores).clamp(min=-1e30), atol=2e-3)


def test_a_ban_holds_for_text_that_a_grammar_forces(ours):
    very = VOCAB.tokenize("very")
    ban = tokenloom.LogitsProcessor(hf.NoBadWordsLogitsProcessor([very]))
    result = ours.generate(">", samplers=[ban, "greedy"], grammar='root ::= "very good" [.!]')
    assert result.text[:-1] == "very good" and len(very) == 1 and very[0] not in result.tokens


def test_a_function_with_tensors_in_its_annotations_gets_them(ours):
    def only_x(input_ids: torch.LongTensor, scores: torch.FloatTensor):
        return scores.index_fill(1, torch.tensor([ord("x")]), 1e4 * input_ids.dim())

    assert ours.generate(">", samplers=[tokenloom.LogitsProcessor(only_x)], max_tokens=3).text == "xxx"


def test_on_a_real_model(granite, user):
    processor = tokenloom.LogitsProcessor(hf.NoRepeatNGramLogitsProcessor(2))
    reply = granite.chat(user("Say 'la' twenty times."), samplers=[processor, "greedy"], max_tokens=24)
    pairs = list(zip(reply.result.tokens, reply.result.tokens[1:], strict=False))
    assert len(set(pairs)) == len(pairs) > 0
