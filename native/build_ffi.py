"""Builds the cffi modules in API mode, so the compiler checks each declaration against llama.h."""

import re
from pathlib import Path

from cffi import FFI

CSRC = Path("csrc")
OWN_HEADERS = ["shim.h", "candidates.h"]


def extension(name: str, folder: Path, declared: list[str], source: str, libraries: list[str]) -> FFI:
    ffi = FFI()
    for header in declared:
        ffi.cdef(re.sub(r"(?m)^#.*$", "", (folder / header).read_text(encoding="utf-8")))
    ffi.set_source(
        f"tokenloom_native.{name}",
        source,
        source_extension=".cpp",
        sources=[str(path) for path in sorted(folder.glob("*.cpp"))],
        depends=[str(path) for path in sorted(folder.glob("*.h"))],
        include_dirs=[str(folder)],
        libraries=libraries,
        extra_compile_args=["-std=c++17", "-O3", "-g0", "-ffp-contract=fast"],
    )
    return ffi


builder = extension(
    "_ffi",
    CSRC,
    ["llama_subset.h", *OWN_HEADERS],
    "".join(f'#include "{header}"\n' for header in OWN_HEADERS),
    ["llama", "ggml", "ggml-base"],
)
builder.cdef('extern "Python" bool tl_poll_signals(void);')

fit_builder = extension("_fit", CSRC / "fit", ["fit.h"], '#include "fit.h"', ["llama-common", "llama"])
media_builder = extension(
    "_media",
    CSRC / "media",
    ["media.h", "mtmd_subset.h"],
    '#include "mtmd.h"\n#include "media.h"',
    ["mtmd", "llama", "ggml-base"],
)
