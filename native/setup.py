from setuptools import setup

setup(cffi_modules=["build_ffi.py:builder", "build_ffi.py:fit_builder"])
