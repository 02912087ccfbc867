"""setuptools' step that compiles the extensions, preceded by getting llama.cpp."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import SetupError

from .installation import OWN, Installation, chosen_installation
from .pinned import COMMIT

FOLDER = "llama.cpp"
REQUIRED = "tokenloom_native._ffi"


class BuildWithLlama(build_ext):
    def run(self) -> None:
        with tempfile.TemporaryDirectory() as spare:
            llama = chosen_installation(Path(spare))
            faults = {ext.name: fault for ext in self.extensions if (fault := misfit(ext, llama))}
            if REQUIRED in faults:
                raise SetupError(
                    f"the llama.cpp from {llama.origin} is not compatible with tokenloom, which is written "
                    f"for its commit {COMMIT}. Take that or a later one, or unset {OWN} for our own build. "
                    f"What differs:\n{faults[REQUIRED]}"
                )
            # Fitting and pictures say why they are missing when they are asked for, and so does the doctor.
            self.extensions = [ext for ext in self.extensions if ext.name not in faults]
            for extension in self.extensions:
                _link(extension, llama)
            # What an earlier build left may be for another llama.cpp.
            self.force = True
            super().run()
            llama.install(Path(self.get_ext_fullpath(REQUIRED)).with_name(FOLDER), faults)


def misfit(extension: Extension, llama: Installation) -> str | None:
    """Why the extension cannot work with this llama.cpp."""
    libraries = [llama.library(name) for name in extension.libraries]
    if None in libraries:
        return f"it has no lib{extension.libraries[libraries.index(None)]}"
    if llama.is_carried:
        return None
    # An extension may leave any symbol open, so the linker checks our own files without cffi's.
    generated, *ours = extension.sources
    compiler = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++17", "-w", f"-I{llama.include}"]
    compiler += [f"-I{folder}" for folder in [*extension.include_dirs, sysconfig.get_path("include")]]
    strict = [] if sys.platform == "darwin" else ["-Wl,--no-undefined", "-Wl,--allow-shlib-undefined"]
    with tempfile.TemporaryDirectory() as work:
        for words in (
            ["-fsyntax-only", generated],
            ["-shared", "-fPIC", *ours, *libraries, *strict, "-o", Path(work, "trial")],
        ):
            done = subprocess.run([*compiler, *words], capture_output=True, text=True, errors="replace")
            if done.returncode:
                return _first_errors(done.stderr)
    return None


def _first_errors(log: str) -> str:
    errors = list(dict.fromkeys(re.findall(r"(?:error: |(?=undefined reference))(.+)", log))) or [log]
    more = [f"and {len(errors) - 6} more"] if len(errors) > 6 else []
    return "\n".join(f"  {error}" for error in errors[:6] + more)


def _link(extension: Extension, llama: Installation) -> None:
    extension.include_dirs.append(str(llama.include))
    extension.extra_objects = [str(llama.library(name)) for name in extension.libraries]
    extension.libraries = []
    here = "@loader_path" if sys.platform == "darwin" else "$ORIGIN"
    folder = f"{here}/{FOLDER}/lib" if llama.is_carried else llama.library("llama").parent
    extension.extra_link_args = ["-Xlinker", "-rpath", "-Xlinker", str(folder)]
    if sys.platform == "linux":
        # The older kind of run path serves the libraries' own needs too, and comes before LD_LIBRARY_PATH.
        extension.extra_link_args.append("-Wl,--disable-new-dtags")
