import sys
from pathlib import Path

from setuptools import setup

sys.path.insert(0, str(Path(__file__).parent))

from llama_build.command import BuildWithLlama

setup(
    cffi_modules=[f"build_ffi.py:{builder}" for builder in ("builder", "fit_builder", "media_builder")],
    cmdclass={"build_ext": BuildWithLlama},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
