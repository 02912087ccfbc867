"""Builds the matcher's cffi module. As a script it builds in place, with its arguments as extra flags."""

import re
import sys
from pathlib import Path

from cffi import FFI

CSRC = Path("csrc")
EXTRA_FLAGS = sys.argv[1:] if __name__ == "__main__" else []

builder = FFI()
builder.cdef(re.sub(r"(?m)^#.*$", "", (CSRC / "api.h").read_text(encoding="utf-8")))
builder.set_source(
    "tokenloom_gbnf._ffi",
    '#include "api.h"',
    source_extension=".cpp",
    sources=[str(path) for path in sorted(CSRC.glob("*.cpp"))],
    depends=[str(path) for path in sorted(CSRC.glob("*.h"))],
    include_dirs=[str(CSRC)],
    extra_compile_args=["-std=c++17", "-O3", "-g0", "-fvisibility=hidden", *EXTRA_FLAGS],
    extra_link_args=EXTRA_FLAGS,
)

if __name__ == "__main__":
    builder.compile()
