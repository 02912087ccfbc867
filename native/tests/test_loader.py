"""A damaged installation, in a fresh process each."""

import os
import shutil
import subprocess
import sys

import pytest

from tokenloom_native._loader import PIN, carrier_root

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds ELF libraries")
VERSION = PIN.partition("==")[2]


@pytest.fixture
def carrier(tmp_path):
    """A copy of llama-cpp-python's libraries that hides the installed one."""
    for folder in ("llama_cpp/lib", "lib"):
        shutil.copytree(carrier_root() / folder, tmp_path / folder, copy_function=os.symlink)
    declare(tmp_path, VERSION)
    return tmp_path


def declare(root, version):
    (root / "llama_cpp_python.dist-info").mkdir(exist_ok=True)
    (root / "llama_cpp_python.dist-info/METADATA").write_text(f"Name: llama-cpp-python\nVersion: {version}\n")


def build(path, source, *flags):
    path.unlink(missing_ok=True)
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, *flags]
    subprocess.run(command, input=source.encode(), cwd=path.parent, check=True)


def use(root, name="llama_version", **environment):
    script = (
        f"import tokenloom_native as n\ntry: n.{name}; print('works')\nexcept n.NativeError as e: print(e)"
    )
    environment = {**os.environ, "PYTHONPATH": str(root), **environment}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)


def test_a_missing_library_says_how_to_mend_it(carrier):
    (carrier / "llama_cpp/lib/libllama.so").unlink()
    assert f"cannot load {carrier}/llama_cpp/lib/libllama.so" in (said := use(carrier))
    assert f"--no-cache-dir {PIN}" in said


def test_a_missing_dependency_is_named(carrier):
    build(carrier / "llama_cpp/lib/libgone.so", "int nothing;")
    build(carrier / "llama_cpp/lib/libllama.so", "int nothing;", "-L.", "-Wl,--no-as-needed", "-lgone")
    (carrier / "llama_cpp/lib/libgone.so").unlink()
    assert "libgone.so: cannot open" in use(carrier)


def test_another_release_of_the_carrier_is_refused(carrier):
    declare(carrier, f"{VERSION}+cu130")
    assert use(carrier) == "works\n"
    declare(carrier, "0.3.1")
    assert "llama-cpp-python 0.3.1 carries another llama.cpp: run `pip install" in use(carrier)


def test_another_libllama_in_the_process_is_refused(carrier):
    build(carrier / "other.so", 'const char *llama_version(void) { return "0.9.9"; }')
    assert "has loaded llama.cpp 0.9.9" in use(carrier, LD_PRELOAD=str(carrier / "other.so"))


def test_only_fitting_needs_the_common_library(carrier):
    (carrier / "lib/libllama-common.so").unlink()
    assert use(carrier) == "works\n"
    assert "libllama-common.so" in use(carrier, "fit_memory")


def test_a_back_end_that_is_not_beside_libllama_is_found(carrier):
    for library in list(carrier.glob("llama_cpp/lib/*")):
        target = library.resolve()
        library.unlink()
        if "ggml-cpu" not in library.name:
            shutil.copy(target, library)
    assert use(carrier) == "works\n"
    (carrier / "lib/libggml-cpu.so").unlink()
    assert "libggml-cpu.so" in use(carrier)
