import re
from pathlib import Path
from typing import NamedTuple

from ._loader import LIBRARY, ORIGIN
from ._runtime import lib, llama_version, text_of


class Build(NamedTuple):
    """The llama.cpp in use."""

    version: str
    commit: str
    carrier: str
    """Where this llama.cpp came from."""
    library: Path
    features: dict[str, list[str]]
    """What each back end was compiled with."""


def describe_build() -> Build:
    """Which llama.cpp is loaded, where it came from, and what each of its back ends can use."""
    features = {}
    for name, flags in re.findall(r"(\w+) : ((?:\w+ = [^|]*\| )*)", text_of(lib.llama_print_system_info())):
        features[name] = [flag.removesuffix(" = 1").replace(" = ", "=") for flag in flags.split(" | ")[:-1]]
    return Build(llama_version(), text_of(lib.ggml_commit()), ORIGIN, LIBRARY, features)
