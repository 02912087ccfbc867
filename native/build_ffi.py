"""Builds the cffi module in API mode, so the compiler checks each declaration against llama.h."""

import re
from importlib.metadata import distribution
from pathlib import Path

from cffi import FFI

CSRC = Path("csrc")
OWN_HEADERS = ["shim.h", "candidates.h"]
LLAMA_ROOT = Path(str(distribution("llama-cpp-python").locate_file("")))

builder = FFI()
for header in ["llama_subset.h", *OWN_HEADERS]:
    builder.cdef(re.sub(r"(?m)^#.*$", "", (CSRC / header).read_text(encoding="utf-8")))
builder.cdef('extern "Python" bool tl_poll_signals(void);')
builder.set_source(
    "tokenloom_native._ffi",
    "".join(f'#include "{header}"\n' for header in OWN_HEADERS),
    source_extension=".cpp",
    sources=[str(path) for path in sorted(CSRC.glob("*.cpp"))],
    depends=[str(path) for path in sorted(CSRC.glob("*.h"))],
    include_dirs=[str(CSRC), str(LLAMA_ROOT / "include")],
    library_dirs=[str(LLAMA_ROOT / "llama_cpp" / "lib")],
    libraries=["llama", "ggml", "ggml-base"],
    extra_compile_args=["-std=c++17", "-O3", "-g0", "-ffp-contract=fast"],
)
