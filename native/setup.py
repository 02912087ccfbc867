from importlib.metadata import distribution

from setuptools import setup

builders = ["builder", "fit_builder"]
if any(distribution("llama-cpp-python").locate_file("llama_cpp/lib").glob("libmtmd.*")):
    builders.append("media_builder")

setup(cffi_modules=[f"build_ffi.py:{builder}" for builder in builders])
