from collections import Counter
from collections.abc import Generator, Hashable, Iterable
from typing import ClassVar

import tokenloom
from tokenloom import Branch

from . import ballots
from .branches import has_failed, is_complete, note, require_survivor
from .samples import Answering, Sample, Sampling


class Vote(Sampling):
    """The commonest value among `n` samples. It stops once the lead cannot be lost.

    JSON is compared by value, and other text without the whitespace around it. A tie goes to the sample with
    the highest mean log-probability for the tokens that it chose. `notes["search"]` has the winner's `votes`,
    the number of `samples` that were counted, and their quotient, `share`.

    With `fields`, leaving a field out is a vote too, and the notes' `fields` has each field's share, by JSON
    pointer. If the fields cannot be merged, `fields_unused` says why.
    """

    scores: ClassVar[bool] = False

    fields: bool = tokenloom.option(False, "vote on each field of a JSON object by itself")

    def compare(self, root: Branch, answering: Answering | None) -> tokenloom.kit.SearchSteps:
        # The merged object may part from what all samples share, so a branch holds the stream back.
        yield [root]
        holder = root.fork() if self.fields and root.outcome is None else None
        samples = yield from self.draw(root, answering, self._is_decided)
        require_survivor([sample.branch for sample in samples])
        samples = [sample for sample in samples if not has_failed(sample.branch)]
        voters = [sample for sample in samples if is_complete(sample.branch)]
        cast = {sample.branch: ballots.ballot(_text(sample.branch)) for sample in voters}
        votes = Counter(cast.values())
        counts = {each.branch: votes[cast[each.branch]] if each.branch in cast else 0 for each in samples}
        # Among equals, the model was surest of the one with the highest mean.
        samples.sort(key=lambda sample: (-counts[sample.branch], -sample.logprob / sample.length))
        for branch, count in counts.items():
            note(branch, votes=count, samples=len(samples), share=count / len(samples))
        ranking = [(sample.branch, counts[sample.branch] / len(samples)) for sample in samples]
        if holder is not None and voters:
            return (yield from _by_field(ranking))
        return ranking

    def _is_decided(self, ended: list[Sample], left: int) -> bool:
        texts = [_text(sample.branch) for sample in ended if is_complete(sample.branch)]
        tallies = [Counter(map(ballots.ballot, texts))]
        if self.fields and (objects := _objects(texts)):
            # The last tally is for a key that no sample has written yet.
            tallies = [*ballots.tallies(objects).values(), Counter({None: len(objects)})]
        return all(_lead(tally) > left for tally in tallies)


def _lead(tally: Counter[Hashable]) -> int:
    first, second, *_ = [*sorted(tally.values(), reverse=True), 0, 0]
    return first - second


def _text(branch: Branch) -> str:
    assert isinstance(branch.outcome, tokenloom.Result)
    return branch.outcome.text


def _objects(texts: list[str]) -> list[dict[str, ballots.Member]]:
    """Empty unless all the texts are JSON objects."""
    objects = [each for each in map(ballots.members, texts) if each is not None]
    return objects if len(objects) == len(texts) else []


def _by_field(ranking: list[tuple[Branch, float]]) -> tokenloom.kit.SearchSteps:
    """Puts the object of the commonest fields first. If the grammar refuses it, the ranking stands."""
    voters = [branch for branch, _ in ranking if is_complete(branch)]
    if not (objects := _objects(list(map(_text, voters)))):
        note(voters[0], fields_unused="not every sample is a JSON object")
        return ranking
    tallies = ballots.tallies(objects)
    chosen = {key: tally.most_common(1)[0][0] for key, tally in tallies.items()}

    def differences(each: dict[str, ballots.Member]) -> int:
        return sum((each[key].ballot if key in each else None) != value for key, value in chosen.items())

    nearest = min(objects, key=differences)
    winner = voters[objects.index(nearest)]
    if differences(nearest):
        winner = yield from _rewritten(winner, ballots.merged(_text(winner), objects, chosen))
        if not is_complete(winner):
            note(voters[0], fields_unused="the grammar refuses the commonest fields together")
            return ranking
        note(winner, votes=0, samples=len(ranking), share=0.0)
    shares = {key: tally[chosen[key]] / len(ranking) for key, tally in tallies.items()}
    note(winner, fields={tokenloom.kit.json_pointer([key]): share for key, share in shares.items()})
    return [(winner, dict(ranking).get(winner, 0.0)), *(each for each in ranking if each[0] is not winner)]


def _rewritten(sample: Branch, text: str) -> Generator[Iterable[Branch], None, Branch]:
    """A branch with the sample's thoughts and another text, which passes the grammar like any other."""
    vocab, history = sample.context.vocab, sample.context.history
    wanted = vocab.detokenize(history).removesuffix(_text(sample).encode()) + text.encode()
    branch = sample.start()
    yield [branch]
    tokens = branch.context.history.copy()
    if branch.outcome is not None or not wanted.startswith(written := vocab.detokenize(tokens)):
        branch.drop()
        return branch
    # The sample's own tokens come first, as text alone cannot spell the markers of its thoughts.
    known = len(tokens)
    for token in history[known:]:
        if not wanted.startswith(vocab.pieces[token], len(written)):
            break
        tokens.append(token)
        written += vocab.pieces[token]
    branch.push(*tokens[known:], *vocab.tokenize(wanted[len(written) :]), min(vocab.end_tokens))
    yield [branch]
    return branch
