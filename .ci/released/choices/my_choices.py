"""A grammar engine for `choices:red|green|blue`."""

import tokenloom


class ChoiceMatcher(tokenloom.Matcher):
    def __init__(self, choices: list[bytes], vocab: tokenloom.Vocab) -> None:
        self.remainders, self.vocab = choices, vocab

    def mask(self) -> tokenloom.Mask:
        allowed = [token for rest in self.remainders for token in self.vocab.prefixes_of(rest)]
        return tokenloom.mask_of(allowed, self.vocab.size)

    def consume(self, token: int) -> bool:
        piece = self.vocab.pieces[token]
        remainders = [rest[len(piece) :] for rest in self.remainders if rest.startswith(piece)]
        if not remainders or token in self.vocab.control_tokens:
            return False
        self.remainders = remainders
        return True

    def is_accepting(self) -> bool:
        return b"" in self.remainders


class ChoiceEngine(tokenloom.GrammarEngine):
    def compile(self, source: tokenloom.GrammarSource, vocab: tokenloom.Vocab) -> tokenloom.Grammar:
        if not source.text:
            raise tokenloom.GrammarError("list the choices, as in choices:yes|no", line=1, column=1)
        choices = source.text.encode().split(b"|")
        return tokenloom.Grammar(vocab, lambda: ChoiceMatcher(choices, vocab))


@tokenloom.hookimpl
def tokenloom_grammar_engines():
    return {"choices": ChoiceEngine()}
