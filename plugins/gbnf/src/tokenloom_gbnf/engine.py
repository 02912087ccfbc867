import tokenloom


class Engine(tokenloom.GrammarEngine):
    kinds = ("", "llama")
    takes_root = True

    def claim(self, text: str) -> tuple[int, str]:
        return 0, ""

    def compile(self, source: tokenloom.GrammarSource, vocab: tokenloom.Vocab) -> tokenloom.Grammar:
        from .llama_engine import compile_for_llama
        from .parser import parse

        return compile_for_llama(parse(source.text, source.root or "root"), vocab)
