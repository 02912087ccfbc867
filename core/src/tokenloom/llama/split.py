import re
from typing import NamedTuple


class SplitGguf(NamedTuple):
    """A model in several files, as llama.cpp names them."""

    stem: str
    n_parts: int

    @classmethod
    def of(cls, file: str) -> "SplitGguf | None":
        """From the name or path of any part."""
        found = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})\.gguf", file, re.DOTALL)
        return cls(found[1], int(found[2])) if found else None

    @property
    def files(self) -> list[str]:
        """The names of all parts, in order."""
        return [f"{self.stem}-{part + 1:05}-of-{self.n_parts:05}.gguf" for part in range(self.n_parts)]
