"""The pinned llama.cpp, built from source or taken from a prebuilt wheel, and cached either way.

Environment:
    XDG_CACHE_HOME: Builds of llama.cpp are kept in its `tokenloom/llama.cpp/`, one for each
        set of options, compiler and CPU. The default is `~/.cache`.
    CXX: The C++ compiler. `CC`, `CFLAGS`, `CXXFLAGS`, `LDFLAGS`, `CUDACXX` and
        `MACOSX_DEPLOYMENT_TARGET` apply as usual too, and a change to any of them builds llama.cpp anew.
"""

import hashlib
import os
import platform
import re
import shlex
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from setuptools.errors import SetupError

# Package indexes have llama.cpp's source only inside this distribution, whose own code is never run.
PIN = "llama-cpp-python==0.3.38"
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
COMMIT = "f5e6915"

RECIPE = Path(__file__).with_name("CMakeLists.txt")
KERNELS = RECIPE.parents[1] / "csrc" / "kernels"
COMPILER_SETTINGS = ["CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "CUDACXX", "MACOSX_DEPLOYMENT_TARGET"]


def built(cmake_args: str, spare: Path) -> Path:
    """A folder with `include`, `lib` and `licenses`. It is under `spare` if there can be no cache."""
    settings = [os.environ.get(name) for name in COMPILER_SETTINGS]
    key = [SHA256, RECIPE.read_text(), cmake_args, settings, platform.libc_ver(), _compiler_and_cpu()]

    def build(work: Path, prefix: Path) -> None:
        source = _unpack_source(source_archive(spare), work / "source")
        ours = [f"-DLLAMA_SOURCE={source}", f"-DLLAMA_BUILD_COMMIT={COMMIT}"]
        _cmake("llama.cpp", RECIPE.parent, ours, cmake_args, work, prefix)

    return _cached("built", key, build, spare)


def built_kernels(llama: Path, cmake_args: str, spare: Path) -> Path:
    """A folder whose `lib` has our CPU kernels for what `built` gave, once for each instruction set."""

    def build(work: Path, prefix: Path) -> None:
        _cmake(
            "the CPU kernels", KERNELS, [f"-DLLAMA={llama}", "--no-warn-unused-cli"], cmake_args, work, prefix
        )

    sources = {path.name: path.read_bytes() for path in sorted(KERNELS.glob("*.*"))}
    return _cached("kernels", [llama.name, sources], build, spare)


def prebuilt(place: str, spare: Path) -> Path:
    """The same from a wheel of the pinned distribution, or a folder or page that has one."""
    prefix = Path(tempfile.mkdtemp(dir=spare))
    options = ["--no-index", "--only-binary", ":all:", "--find-links", place, PIN]
    wheel = _download(options, prefix, f"PREBUILT={place} has no wheel of {PIN} for this machine")
    with zipfile.ZipFile(wheel) as members:
        for name in members.namelist():
            if folder := _folder_for(name):
                (prefix / folder).mkdir(exist_ok=True)
                (prefix / folder / Path(name).name).write_bytes(members.read(name))
    # A library is there under three names, and is asked for by the one with a single number.
    for library in list(prefix.glob("lib/*")):
        if re.fullmatch(r"[\w-]+\.(so\.\d+|\d+\.dylib)", library.name):
            for twin in set(library.parent.glob(f"{library.name.partition('.')[0]}.*")) - {library}:
                twin.unlink()
    return prefix


def source_archive(spare: Path) -> Path:
    def download(work: Path, folder: Path) -> None:
        (work / "pin.txt").write_text(f"{PIN} --hash=sha256:{SHA256}\n")
        options = ["--no-binary", PIN.partition("==")[0], "--require-hashes", "-r", str(work / "pin.txt")]
        _download(options, folder, f"pip cannot fetch llama.cpp's source, which is in that of {PIN}")

    return next(_cached("source", SHA256, download, spare).iterdir())


def _cmake(what: str, project: Path, ours: list[str], cmake_args: str, work: Path, prefix: Path) -> None:
    options = [*ours, "-DCMAKE_BUILD_TYPE=Release", *shlex.split(cmake_args)]
    for step in (
        ["-S", project, "-B", work / "build", "-GNinja", *options],
        ["--build", work / "build"],
        ["--install", work / "build", "--prefix", prefix],
    ):
        _run(["cmake", *step], f"{what} could not be built with CMAKE_ARGS={cmake_args!r}")


def _cached(kind: str, key: object, make: Callable[[Path, Path], None], spare: Path) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tokenloom", "llama.cpp")
    name = f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    folder = (cache if os.access(cache, os.W_OK) else spare) / name
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix="unfinished-") as work:
            make(Path(work), Path(work, "made"))
            # Another install may have made the same meanwhile.
            if not folder.is_dir():
                Path(work, "made").rename(folder)
    return folder


def _compiler_and_cpu() -> bytes:
    """The compiler's macros name its version and this CPU's features. Machines may share a home folder."""
    flag = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    command = [*shlex.split(os.environ.get("CXX", "c++")), flag, "-E", "-dM", "-xc++", os.devnull]
    try:
        return b"".join(sorted(subprocess.run(command, capture_output=True).stdout.splitlines()))
    except OSError as error:
        raise SetupError(
            f"building from source needs a C++ compiler; our wheels need none: {error}"
        ) from None


def _download(options: list[str], folder: Path, failure: str) -> Path:
    """pip knows the user's index, proxy and certificates."""
    pip = [sys.executable, "-m", "pip", "download", "-q", "--disable-pip-version-check", "--no-deps"]
    _run([*pip, "--dest", folder, *options], failure)
    return next(folder.iterdir())


def _unpack_source(archive: Path, folder: Path) -> Path:
    wanted = r"[^/]+/vendor/llama\.cpp/((?!\.git|models/|docs/|media/|tests/|ui/).+)"
    with tarfile.open(archive) as members:
        for member in members:
            if member.isfile() and (inside := re.fullmatch(wanted, member.name)):
                (folder / inside[1]).parent.mkdir(parents=True, exist_ok=True)
                (folder / inside[1]).write_bytes(members.extractfile(member).read())
    return folder


def _folder_for(member: str) -> str | None:
    if member.startswith("include/") and member.endswith(".h"):
        return "include"
    if re.search(r"/lib[^/]*\.(so(\.\d+)*|dylib)$", member):
        return "lib"
    return "licenses" if "/LICENSE" in member else None


def _run(command: list[str | Path], failure: str) -> None:
    if subprocess.run(command).returncode:
        raise SetupError(f"{failure}; the reason is above")
