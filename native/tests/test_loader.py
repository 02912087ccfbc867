"""Damaged installations and other copies of llama.cpp, in a fresh process each."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tokenloom_native
from tokenloom_native._loader import LIBRARY

pytestmark = pytest.mark.skipif(
    LIBRARY.name != "libtokenloom-llama.so", reason="alters the ELF libraries of our own build"
)
OTHER = 'const char *llama_version(void) { return "0.9.9"; } const char *ggml_commit(void) { return "abc"; }'


@pytest.fixture
def folder(tmp_path):
    """The folder of llama.cpp, in a copy of the package that hides the installed one."""
    shutil.copytree(Path(tokenloom_native.__file__).parent, tmp_path / "tokenloom_native")
    return tmp_path / "tokenloom_native" / "llama.cpp"


def record(folder, **changes):
    path = folder / "build.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def build(path, source, *flags):
    path.unlink(missing_ok=True)
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, *flags]
    subprocess.run(command, input=source.encode(), cwd=path.parent, check=True)


def use(folder, name="llama_version", first="", **environment):
    script = f"{first}\nimport tokenloom_native as n\n"
    script += f"try: n.{name}; print('works')\nexcept n.NativeError as e: print(e)"
    environment = {**os.environ, "PYTHONPATH": str(folder.parent.parent), **environment}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)


@pytest.mark.parametrize("name", ["lib/libtokenloom-llama.so", "build.json"])
def test_a_missing_file_says_how_to_mend_it(folder, name):
    (folder / name).unlink()
    assert Path(name).name in (said := use(folder))
    assert "install tokenloom-native again" in said


def test_a_missing_dependency_is_named(folder):
    build(folder / "lib/libgone.so", "int nothing;")
    build(folder / "lib/libtokenloom-llama.so", "int nothing;", "-L.", "-Wl,--no-as-needed", "-lgone")
    (folder / "lib/libgone.so").unlink()
    assert "libgone.so: cannot open" in use(folder)


def test_a_copy_that_another_package_loaded_is_left_alone(folder):
    names = [f"lib{name}.so{end}" for name in ("llama", "ggml", "ggml-base") for end in ("", ".1")]
    for name in names:
        build(folder / name, OTHER, f"-Wl,-soname,{name}")
    first = f"import ctypes; list(map(ctypes.CDLL, {[str(folder / name) for name in names]}))"
    assert use(folder, "describe_build()", first) == "works\n"


def test_a_copy_that_takes_the_place_of_ours_is_refused(folder):
    build(folder / "other.so", OTHER)
    assert "has loaded llama.cpp 0.9.9" in use(folder, LD_PRELOAD=str(folder / "other.so"))


def test_only_fitting_needs_the_common_library(folder):
    (folder / "lib/libtokenloom-llama-common.so").unlink()
    assert use(folder) == "works\n"
    assert "libtokenloom-llama-common.so" in use(folder, "fit_memory")


def test_a_part_that_the_build_left_out_says_why(folder):
    record(folder, missing={"tokenloom_native._media": "it has no libmtmd"})
    assert use(folder, "fit_memory") == "works\n"
    assert "cannot read pictures or sound for tokenloom: it has no libmtmd" in use(folder, "Projector")


def test_an_own_installation_that_changed_is_refused(folder):
    (folder / "llama.h").touch()
    of_nothing = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    record(folder, headers={str(folder / "llama.h"): of_nothing})
    assert use(folder) == "works\n"
    (folder / "llama.h").write_text("int llama_new(void);")
    assert "llama.h has changed or gone" in use(folder)


def test_the_best_variant_that_suits_the_cpu_is_chosen(folder):
    (modules := folder / "modules").mkdir()
    for name, score in {"cpu-a": 1, "cpu-b": 7, "cpu-c": 3, "cpu-d": 0, "cuda": 1, "base": 1}.items():
        build(modules / f"libggml-{name}.so", f"int ggml_backend_score(void) {{ return {score}; }}")
    record(folder, modules="modules")
    first = "from tokenloom_native._loader import *; print(*(path.name for path in back_end_modules()))"
    assert use(folder, first=first) == "libggml-cuda.so libggml-cpu-b.so\nworks\n"
