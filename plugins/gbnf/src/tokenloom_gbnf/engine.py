import tokenloom


class Engine(tokenloom.GrammarEngine):
    kinds = ("", "llama")
    takes_root = True

    def claim(self, text: str) -> tuple[int, str]:
        return 0, ""

    def compile(self, source: tokenloom.GrammarSource, vocab: tokenloom.Vocab) -> tokenloom.Grammar:
        from .native_engine import compile_natively
        from .parser import parse

        syntax = parse(source.text, source.root or "root")
        if source.kind == "llama":
            from .llama_engine import compile_for_llama

            return compile_for_llama(syntax, vocab)
        return compile_natively(syntax, vocab)
