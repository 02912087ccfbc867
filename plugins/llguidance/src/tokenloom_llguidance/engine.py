import tokenloom


class Engine(tokenloom.GrammarEngine):
    kinds = ("regex", "lark", "json", "json_schema", "llguidance", "guidance")
    json_schema_rank = 10
    rounds_integers = True

    def claim(self, text: str) -> tuple[int, str] | None:
        return (10, "lark") if text.lstrip().startswith("%llguidance") else None

    def compile(self, source: tokenloom.GrammarSource, vocab: tokenloom.Vocab) -> tokenloom.Grammar:
        from . import kinds

        return kinds.COMPILERS[source.kind](source, vocab)
