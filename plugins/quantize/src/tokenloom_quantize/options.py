import re
from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

import tokenloom
from tokenloom import option
from tokenloom_native import Quantizer

_ALIASES = {"Q3_K": "Q3_K_M", "Q4_K": "Q4_K_M", "Q5_K": "Q5_K_M"}


def file_type_named(name: str) -> str:
    upper = str(name).strip().upper()
    if (found := _ALIASES.get(upper, upper)) not in Quantizer.FILE_TYPES:
        raise tokenloom.OptionError(tokenloom.kit.unknown_name("type", upper, Quantizer.FILE_TYPES))
    return found


def _tensor_type(name: str) -> str:
    if (upper := name.strip().upper()) not in Quantizer.TENSOR_TYPES:
        raise ValueError(tokenloom.kit.unknown_name("tensor type", upper, Quantizer.TENSOR_TYPES))
    return upper


def _pattern(text: str) -> str:
    """Tensors have lower-case names, so llama-quantize lowers its patterns; an escape must keep its case."""
    text = re.sub(r"(?<!\\)[A-Z]", lambda letter: letter[0].lower(), text.strip())
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if re.search(r"\(\?[^:=!]", text):
        raise ValueError(
            "not a regular expression that llama.cpp takes: it has no look-behind, names or flags"
        )
    return text


def _pairs(given: object) -> object:
    """Takes a mapping, or `PATTERN=TYPE` texts."""
    if isinstance(given, Mapping):
        return tuple(given.items())
    if isinstance(given, str):
        return _pairs([given])
    if not isinstance(given, Sequence):
        return given
    if wrong := [text for text in given if isinstance(text, str) and not text.rpartition("=")[0]]:
        raise ValueError(f"expected PATTERN=TYPE, not {wrong[0]!r:.80}")
    return [each.rsplit("=", 1) if isinstance(each, str) else each for each in given]


TensorType = Annotated[str, AfterValidator(_tensor_type)]
Pattern = Annotated[str, AfterValidator(_pattern)]


class QuantizeOptions(tokenloom.Options):
    include_weights: tokenloom.Texts = option((), "use only the matrix's entries whose name has this text")
    exclude_weights: tokenloom.Texts = option((), "leave out the matrix's entries whose name has this text")
    tensor_types: Annotated[tuple[tuple[Pattern, TensorType], ...], BeforeValidator(_pairs)] = option(
        (),
        "PATTERN=TYPE for the tensors that a regular expression finds; the first match wins",
        flags=["--tensor-type"],
    )
    output_tensor_type: TensorType | None = option(None, "the type of output.weight")
    token_embedding_type: TensorType | None = option(None, "the type of the token embeddings")
    leave_output_tensor: bool = option(False, "keep output.weight as it is")
    pure: bool = option(False, "one type for all tensors, in place of llama.cpp's mixture")
    allow_requantize: bool = option(False, "take quantized weights as input, at a loss of quality")
    keep_split: bool = option(
        False, "write as many parts as the input has, as OUTPUT-00001-of-0000N.gguf, in place of one file"
    )
    overwrite: bool = option(False, "replace an output that exists")
    dry_run: bool = option(False, "check everything and give the size, but write nothing")
    n_threads: int | None = option(
        None, "threads; one for each CPU if absent", flags=["-t", "--threads"], ge=1, le=512
    )
    max_buffer_size: int | None = option(
        None, "MiB of one tensor to hold at a time; 8192 if absent", ge=1, le=2**24
    )
