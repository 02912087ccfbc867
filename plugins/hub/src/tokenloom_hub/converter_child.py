"""The program that runs llama.cpp's converter, so that torch and its own `gguf` stay out of our process.

Run as `converter_child.py SOURCE check FOLDER`, or `converter_child.py SOURCE convert ARGUMENTS...`.
"""

import logging
import runpy
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn


def _refuse_code(*arguments: object, **keywords: object) -> NoReturn:
    raise ValueError("the checkpoint needs its own Python code, which tokenloom never runs")


def _untrusting(load: Any, *arguments: object, **keywords: object) -> object:
    try:
        return load(*arguments, **{**keywords, "trust_remote_code": False})
    except ValueError as error:
        if "trust_remote_code" in str(error):
            _refuse_code()
        raise


def _distrust_checkpoints() -> None:
    """For several architectures the converter passes `trust_remote_code=True`."""
    transformers = import_module("transformers")
    for loader in (transformers.AutoConfig, transformers.AutoTokenizer):
        loader.from_pretrained = partial(_untrusting, loader.from_pretrained)
    # Every other way to a checkpoint's code goes through these two.
    dynamic = vars(import_module("transformers.dynamic_module_utils"))
    dynamic.update(get_cached_module_file=_refuse_code, get_class_in_module=_refuse_code)


def _check(folder: Path) -> None:
    conversion = import_module("conversion")
    settings = conversion.ModelBase.load_hparams(folder, False)
    architecture = conversion.get_model_architecture(settings, conversion.ModelType.TEXT)
    if architecture not in conversion.TEXT_MODEL_MAP:
        sys.exit(f"it does not know the architecture {architecture}; use a GGUF of this model")


def main(source: str, action: str, *arguments: str) -> None:
    sys.path[:0] = [source, str(Path(source, "gguf-py"))]
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    try:
        _distrust_checkpoints()
        if action == "check":
            _check(Path(*arguments))
        else:
            sys.argv[1:] = arguments
            runpy.run_path(str(Path(source, "convert_hf_to_gguf.py")), run_name="__main__")
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
