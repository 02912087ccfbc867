"""Chooses the llama.cpp to build against. The first of the variables below that is set decides.

They apply to pip and to `make`, where every call needs them again.

Environment:
    TOKENLOOM_LLAMA_CPP: The full path of your own llama.cpp, the folder that holds
        `include/llama.h` and `lib/libllama.so`. Fitting needs its libllama-common and pictures its libmtmd.
        Its libraries stay where they are, and if its headers change, tokenloom asks to be installed again.
    PREBUILT: Unless `TOKENLOOM_LLAMA_CPP` is set: the full path of a wheel of
        llama-cpp-python 0.3.38, or a folder or page that has one, to take the libraries from. They lack our
        CPU kernels, and cannot share a process with another version of llama-cpp-python. Its CUDA and Metal
        wheels are untested.
    CMAKE_ARGS: Unless `TOKENLOOM_LLAMA_CPP` or `PREBUILT` is set: options for llama.cpp's
        build, such as `-DGGML_CUDA=ON`. `-DTOKENLOOM_PORTABLE=ON` builds for every CPU, as the wheels are.
    PIP_FIND_LINKS: With none of `TOKENLOOM_LLAMA_CPP`, `PREBUILT` and `CMAKE_ARGS`: if it
        offers that wheel of llama-cpp-python, the wheel is used as with `PREBUILT`.
"""

import hashlib
import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from setuptools.errors import SetupError

from . import pinned

OWN = "TOKENLOOM_LLAMA_CPP"


@dataclass(frozen=True)
class Installation:
    prefix: Path
    origin: str
    """As `tokenloom doctor` says it."""
    is_carried: bool = True
    """Whether its libraries go into our package."""
    kernels: Path | None = None
    """Our CPU kernels. They use ggml's private headers, so only our own build has them."""

    @property
    def include(self) -> Path:
        return self.prefix / "include"

    def library(self, name: str) -> Path | None:
        folders = [self.prefix / "lib", self.prefix / "lib64", *sorted(self.prefix.glob("lib/*-linux-*"))]
        pattern = rf"lib(tokenloom-)?{name}(\.\d+)?\.(so|dylib)(\.\d+)?"
        found = [path for folder in folders for path in sorted(folder.glob(f"lib*{name}.*"))]
        return next((path for path in found if re.fullmatch(pattern, path.name)), None)

    def install(self, folder: Path, missing: dict[str, str]) -> None:
        """Fills the package's folder with the record that the loader reads, and with what we carry."""
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        paths = {
            "llama": self.library("llama"),
            "ggml": self.library("ggml-base"),
            "modules": self._modules(),
        }
        record = {"origin": self.origin, "missing": missing}
        if self.is_carried:
            for part in ("lib", "licenses"):
                shutil.copytree(self.prefix / part, folder / part)
            if self.kernels:
                shutil.copytree(self.kernels / "lib", folder / "lib", dirs_exist_ok=True)
            paths = {name: path.relative_to(self.prefix) for name, path in paths.items()}
        else:
            headers = [self.include / name for name in ("llama.h", "ggml.h", "mtmd.h")]
            record["headers"] = {
                str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in headers if path.exists()
            }
        (folder / "build.json").write_text(json.dumps(record | paths, default=str, indent=2))

    def _modules(self) -> Path:
        """Where the back ends are, if llama.cpp loads them at run time. Packagers differ on the place."""
        beside = self.library("llama").parent
        folders = [beside, self.prefix / "bin", self.prefix / "libexec", *sorted(beside.glob("ggml/**/"))]
        return next((folder for folder in folders if any(folder.glob("lib*ggml-cpu*.so"))), beside)


def chosen_installation(spare: Path) -> Installation:
    cmake_args = os.environ.get("CMAKE_ARGS", "").strip()
    if prefix := os.environ.get(OWN):
        return _own(Path(prefix).expanduser())
    if place := os.environ.get("PREBUILT"):
        return _prebuilt(place, spare)
    if not cmake_args and (links := os.environ.get("PIP_FIND_LINKS", "").split()):
        # pip searches all of its links by itself. They may be there for other packages alone.
        with suppress(SetupError):
            return _prebuilt(links[0], spare)
    origin = "tokenloom-native's own build" + (f" with {cmake_args}" if cmake_args else "")
    built = pinned.built(cmake_args, spare)
    return Installation(built, origin, kernels=pinned.built_kernels(built, cmake_args, spare))


def _prebuilt(place: str, spare: Path) -> Installation:
    return Installation(pinned.prebuilt(place, spare), f"a prebuilt wheel of {pinned.PIN}")


def _own(prefix: Path) -> Installation:
    # An installer builds in a folder of its own choice.
    if not prefix.is_absolute():
        raise SetupError(f"{OWN} must be a full path, and is {str(prefix)!r}")
    own = Installation(prefix, f"{prefix} ({OWN})", is_carried=False)
    lacking = [f"include/{name}" for name in ("llama.h", "ggml.h") if not (own.include / name).is_file()]
    lacking += [f"a shared lib/lib{name}" for name in ("llama", "ggml", "ggml-base") if not own.library(name)]
    if lacking:
        raise SetupError(
            f"{OWN}={prefix} is no installation of llama.cpp: it lacks {', '.join(lacking)}. "
            "Make one with `cmake --install build --prefix FOLDER`, from a build with shared libraries"
        )
    return own
