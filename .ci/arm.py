"""Cross-compiles the native layer for 64-bit Arm, and runs its tests and a model under qemu-user.

Run as `arm.py UV FOLDER` on Debian, with the packages qemu-user and g++-aarch64-linux-gnu.
"""

import os
import sys
import tempfile
from pathlib import Path

from commands import MODEL, ROOT, require, run

import tokenloom

CROSS = {
    "CC": "aarch64-linux-gnu-gcc",
    "CXX": "aarch64-linux-gnu-g++",
    "LDSHARED": "aarch64-linux-gnu-g++ -shared",
    "LDCXXSHARED": "aarch64-linux-gnu-g++ -shared",
    "_PYTHON_HOST_PLATFORM": "linux-aarch64",
    "CMAKE_ARGS": "-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DTOKENLOOM_PORTABLE=ON",
}
GENERATE = """
import sys, tokenloom, tokenloom_native
model = tokenloom.load(sys.argv[1], n_ctx=256, n_threads=1)
print(tokenloom_native.select_kernels(), tokenloom_native.cpu_kernels())
print(model.generate("1, 2, 3,", max_tokens=2, temperature=0).text)
if tokenloom_native.cpu_kernels():
    from tests.any_batch import check_any_batch
    check_any_batch(tokenloom.load(sys.argv[1], n_ctx=512, n_threads=2).backend)
"""


def unpack_python(system: Path) -> None:
    """Debian's Python for Arm. apt gets a state of its own, so this machine's packages stay as they are."""
    with tempfile.TemporaryDirectory(dir=system.parent) as name:
        work = Path(name)
        for folder in ("lists/partial", "archives/partial"):
            (work / folder).mkdir(parents=True)
        settings = [f"Dir::State={work}", f"Dir::Cache={work}", f"Dir::State::status={os.devnull}"]
        settings += ["APT::Architecture=arm64", "APT::Architectures=arm64"]
        apt = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
        run(*apt, "update")
        run(
            *apt, "install", "--download-only", "--no-install-recommends", "python3", "libstdc++6", "libgomp1"
        )
        for package in work.glob("archives/*.deb"):
            run("dpkg-deb", "--extract", package, work / "system")
        (work / "system").rename(system)


def main() -> None:
    uv, folder = (Path(word).absolute() for word in sys.argv[1:])
    system, wheels, packages = folder / "system", folder / "wheels", folder / "packages"
    folder.mkdir(parents=True, exist_ok=True)
    if not system.is_dir():
        unpack_python(system)
    build = [uv, "build", "--python", sys.executable, "--clear"]
    run(*build, "-o", wheels, ROOT / "native", env=os.environ | CROSS)
    version = (system / "usr/bin/python3").readlink().name.removeprefix("python")
    install = [uv, "pip", "install", "--no-sources", "--reinstall", "--target", packages]
    install += ["--python-version", version, "--python-platform", "aarch64-manylinux_2_28"]
    run(*install, *wheels.glob("*.whl"), ROOT / "core", "pytest")

    settings = {"cwd": ROOT, "env": os.environ | {"PYTHONPATH": str(packages)}}
    model = tokenloom.model_path(MODEL)
    tests = [f"native/tests/test_{name}.py" for name in ("candidates", "matrix_kernels", "attention_kernel")]
    # A Raspberry Pi 4's CPU, and a server's with dot products. Each gets another build of ggml.
    for cpu, kernels in (("cortex-a72", None), ("neoverse-n1", "neon-dotprod")):
        python = ["qemu-aarch64", "-cpu", cpu, "-L", system, system / "usr/bin/python3"]
        tested = run(*python, "-m", "pytest", "-q", *tests, **settings)
        said = run(*python, "-c", GENERATE, model, **settings).stdout
        require(said.split() == ["neon", str(kernels), "4"], f"the kernels and the model's text are {said!r}")
        print(f"{cpu}: {tested.stdout.splitlines()[-1]}, and a model counts on with {kernels or 'ggml'}")


if __name__ == "__main__":
    main()
