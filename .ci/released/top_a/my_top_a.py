import tokenloom


class TopA(tokenloom.Sampler):
    a: float = 0.2

    def apply(self, candidates: tokenloom.Candidates) -> None:
        probs = candidates.probs
        candidates.keep(probs >= self.a * probs.max() ** 2)


@tokenloom.hookimpl
def tokenloom_samplers():
    return {"my_top_a": TopA}
