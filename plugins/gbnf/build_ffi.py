"""Builds the matcher's cffi module. Run as a script, it builds into the folder that is named."""

import re
import sys
from pathlib import Path

from cffi import FFI

CSRC = Path("csrc").resolve() if __name__ == "__main__" else Path("csrc")

builder = FFI()
builder.cdef(re.sub(r"(?m)^#.*$", "", (CSRC / "api.h").read_text(encoding="utf-8")))
builder.set_source(
    "tokenloom_gbnf._ffi",
    '#include "api.h"',
    source_extension=".cpp",
    sources=[str(path) for path in sorted(CSRC.glob("*.cpp"))],
    depends=[str(path) for path in sorted(CSRC.glob("*.h"))],
    include_dirs=[str(CSRC)],
    extra_compile_args=["-std=c++17", "-O3", "-g0", "-fvisibility=hidden"],
)

if __name__ == "__main__":
    builder.compile(sys.argv[1])
