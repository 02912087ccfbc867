"""How a build gets its llama.cpp. `make install` and `make installations` run the build itself."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from llama_build import pinned
from llama_build.command import misfit
from llama_build.installation import OWN, chosen_installation
from setuptools import Extension
from setuptools.errors import SetupError

from tokenloom_hub import converter_source

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="builds ELF libraries")


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in (OWN, "PREBUILT", "CMAKE_ARGS", "PIP_FIND_LINKS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    """An installation whose header declares two functions, and whose libraries have one."""
    prefix = tmp_path / "my llama"
    for folder in ("include", "lib64", "bin"):
        (prefix / folder).mkdir(parents=True)
    (prefix / "include/ggml.h").touch()
    (prefix / "include/llama.h").write_text("int llama_old(); int llama_declared_only();")
    for name in ("lib64/libllama", "lib64/libggml", "lib64/libggml-base", "bin/libggml-cpu-haswell"):
        command = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", prefix / f"{name}.so"]
        subprocess.run(command, input=b"int llama_old() { return 1; }", check=True)
    monkeypatch.setenv(OWN, str(prefix))
    return prefix


def test_the_converter_is_that_of_the_pinned_llama_cpp():
    assert (converter_source.PIN, converter_source.SHA256) == (pinned.PIN, pinned.SHA256)


def test_an_own_installation_is_named_and_not_copied(prefix, tmp_path):
    chosen_installation(tmp_path).install(tmp_path / "package", {})
    (record,) = (json.loads(path.read_text()) for path in (tmp_path / "package").iterdir())
    assert (record["llama"], record["modules"]) == (f"{prefix}/lib64/libllama.so", f"{prefix}/bin")
    assert str(prefix) in record["origin"] and f"{prefix}/include/llama.h" in record["headers"]


def test_a_folder_that_is_no_installation_is_refused(prefix, tmp_path, monkeypatch):
    (prefix / "include/llama.h").unlink()
    (prefix / "lib64/libllama.so").rename(prefix / "lib64/libllama.a")
    with pytest.raises(SetupError, match=r"lacks include/llama.h, a shared lib/libllama\. .*cmake --install"):
        chosen_installation(tmp_path)
    monkeypatch.setenv(OWN, "../llama.cpp")
    with pytest.raises(SetupError, match="must be a full path"):
        chosen_installation(tmp_path)


@pytest.mark.parametrize(
    ("in_cffi", "in_shim", "library", "fault"),
    [
        ("llama_old", "llama_old", "llama", None),
        ("llama_new", "llama_old", "llama", "llama_new"),
        ("llama_old", "llama_new", "llama", "llama_new"),
        ("llama_old", "llama_declared_only", "llama", "llama_declared_only"),
        ("llama_old", "llama_old", "mtmd", "it has no libmtmd"),
    ],
)
def test_what_does_not_fit_is_named(prefix, tmp_path, in_cffi, in_shim, library, fault):
    sources = [tmp_path / "generated.cpp", tmp_path / "shim.cpp"]
    for path, function in zip(sources, (in_cffi, in_shim), strict=True):
        path.write_text(f'#include "llama.h"\nint {path.stem}() {{ return {function}(); }}')
    found = misfit(
        Extension("any", list(map(str, sources)), libraries=[library]), chosen_installation(tmp_path)
    )
    assert fault in found if fault else found is None


@pytest.fixture
def prebuilt_wheel(tmp_path):
    name, version = "llama_cpp_python", pinned.PIN.partition("==")[2]
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(tmp_path / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n")
        others = ["include/llama.h", "llama_cpp/llama.py", f"{name}.libs/libgomp-1a.so.1.0.0"]
        libraries = [
            f"lib/lib{part}.so{end}" for part in ("llama", "ggml-base") for end in ("", ".1", ".1.0.0")
        ]
        for member in [*others, *libraries, f"llama_cpp/{libraries[0]}", f"{info}/licenses/LICENSE.md"]:
            wheel.writestr(member, "")


def test_a_prebuilt_wheel_gives_each_library_once(prebuilt_wheel, tmp_path, monkeypatch):
    monkeypatch.setenv("PREBUILT", str(tmp_path))
    chosen_installation(tmp_path).install(package := tmp_path / "package", {})
    carried = {path.name for path in package.glob("*/*")}
    assert carried == {"libllama.so.1", "libggml-base.so.1", "libgomp-1a.so.1.0.0", "LICENSE.md"}
    assert json.loads((package / "build.json").read_text())["llama"] == "lib/libllama.so.1"

    monkeypatch.setenv("PREBUILT", str(package))
    with pytest.raises(SetupError, match="has no wheel of llama-cpp-python"):
        chosen_installation(tmp_path)


def test_a_wheel_among_pips_links_is_taken_unless_a_build_is_asked_for(prebuilt_wheel, tmp_path, monkeypatch):
    def origin(*links):
        monkeypatch.setenv("PIP_FIND_LINKS", " ".join(link.as_uri() for link in links))
        return chosen_installation(tmp_path).origin

    monkeypatch.setattr(pinned, "built", lambda cmake_args, spare: spare)
    monkeypatch.setattr(pinned, "built_kernels", lambda llama, cmake_args, spare: None)
    (empty := tmp_path / "empty").mkdir()
    assert "prebuilt wheel" in origin(empty, tmp_path)
    assert "own build" in origin(empty)
    monkeypatch.setenv("CMAKE_ARGS", "-DGGML_CUDA=ON")
    assert "own build" in origin(tmp_path)


@pytest.fixture
def builds(monkeypatch):
    """Stands in for CMake, and lists the options of each build."""
    configured = []

    def run(command, failure):
        if "-S" in command:
            configured.append(command[command.index("-DCMAKE_BUILD_TYPE=Release") + 1 :])
        if "-DBROKEN=ON" in command:
            raise SetupError(failure)
        if "--install" in command:
            Path(command[-1]).mkdir()

    monkeypatch.setattr(pinned, "_run", run)
    monkeypatch.setattr(pinned, "source_archive", lambda spare: None)
    monkeypatch.setattr(pinned, "_unpack_source", lambda archive, folder: folder)
    return configured


def test_each_set_of_options_is_built_once(builds, tmp_path, monkeypatch):
    for options in ["", "-DGGML_CUDA=ON '-DNAME=a b'", "", "-DGGML_CUDA=ON '-DNAME=a b'"]:
        monkeypatch.setenv("CMAKE_ARGS", options)
        assert options in chosen_installation(tmp_path).origin
    # First llama.cpp, and then the kernels for it.
    assert builds == [[], [], *[["-DGGML_CUDA=ON", "-DNAME=a b"]] * 2]


def test_changed_kernels_are_built_again_without_llama_cpp(builds, tmp_path, monkeypatch):
    monkeypatch.setattr(pinned, "KERNELS", tmp_path)
    found = []
    for source in ("int a;", "int b;"):
        (tmp_path / "matrix.cpp").write_text(source)
        found.append(chosen_installation(tmp_path))
    assert found[0].prefix == found[1].prefix and found[0].kernels != found[1].kernels


def test_a_failed_build_is_not_cached(builds, tmp_path):
    with pytest.raises(SetupError, match="BROKEN"):
        pinned.built("-DBROKEN=ON", tmp_path)
    assert list(tmp_path.glob("cache/tokenloom/llama.cpp/*")) == []


def test_a_build_needs_no_cache(builds, tmp_path):
    (tmp_path / "cache").touch()
    assert pinned.built("", tmp_path).parent == tmp_path


def test_a_missing_compiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(SetupError, match=r"needs a C\+\+ compiler.*no-such-compiler"):
        chosen_installation(tmp_path)
