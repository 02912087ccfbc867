"""What was learned, and its file: a ZIP archive of `learned.json` and arrays in NumPy's format."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

import tokenloom

from ..records import replacing
from ..shapes import Node, Shape
from ..weighing.weights import Weights, fitted_weights
from .calibration import Calibration
from .deciding import Knowledge
from .evaluation import WANTED_PRECISION, Evaluation, Mark
from .fields import fields_of, name_of
from .habits import Habits
from .states import signature_of
from .tagger import Linear, Tagger
from .words import PLACE_COUNT, Floats

FORMAT = 1
_HEADER, _MOST_BYTES = "learned.json", 512 << 20
_LEAST_LIKENESS = 0.98


class MismatchError(tokenloom.OptionError):
    """What was learned is for another model or class."""


class NotFound(NamedTuple):
    """A reviewed value that its text does not have."""

    document: int
    """From 0, among those that were given."""
    pointer: str
    value: Any


class Header(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)

    format: int = FORMAT
    holds_text: bool
    documents: int
    model_name: str
    model_digest: str
    shape: list[str]
    reviewed_digest: str
    unlearned: list[int]
    """Among the shape's single values and lists, those that the model reads better by itself."""
    calibration: dict[str, float]
    conventions: dict[str, int]
    habits: list[Habits]
    held_out: dict[str, list[Mark]]
    """By the digest of a document with its values."""


class Lesson(NamedTuple):
    """What was learned, in terms of one shape's nodes."""

    knowledge: Knowledge
    calibration: Calibration
    unlearned: set[Node]
    conventions: Mapping[str, int]


class Learned:
    """What `learn` gives, for the option `learned`."""

    def __init__(
        self, header: Header, arrays: Mapping[str, Floats], not_found: Sequence[NotFound] = ()
    ) -> None:
        self._header, self._arrays = header, arrays
        self.documents = header.documents
        """How many it learned from."""
        self.holds_text = header.holds_text
        """Whether it has reviewed values, and the words beside them, as text."""
        self.reviewed_digest = header.reviewed_digest
        self.not_found = list(not_found)
        """The reviewed values that are not in their texts. They are not saved."""

    @property
    def held_out(self) -> Evaluation:
        """Its accuracy on the reviewed documents, each read by what the others teach."""
        return Evaluation.of(list(self._header.held_out.values()), WANTED_PRECISION)

    def marks_for(self, digest: str) -> list[Mark] | None:
        return self._header.held_out.get(digest)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self._packed()).hexdigest()[:16]

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(Path(path)) as draft:
            draft.write_bytes(self._packed())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Learned":
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(each.file_size for each in archive.infolist()) > _MOST_BYTES:
                    raise ValueError(f"it unpacks to more than {_MOST_BYTES >> 20} MiB")
                stored = json.loads(archive.read(_HEADER))
                if stored["format"] > FORMAT:
                    raise tokenloom.OptionError(
                        f"{path} has format {stored['format']}, from a newer tokenloom"
                    )
                names = [name for name in archive.namelist() if name != _HEADER]
                arrays = {
                    name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name))) for name in names
                }
                if not all(each.dtype == np.float32 and np.isfinite(each).all() for each in arrays.values()):
                    raise ValueError("an array has other values than finite floats")
                if arrays["signature"].ndim != 1:
                    raise ValueError("its signature is no vector")
                return cls(Header.model_validate(stored), arrays)
        except tokenloom.Error:
            raise
        except OSError as error:
            raise tokenloom.OptionError(f"cannot read {path}: {error.strerror}", option="learned") from None
        except Exception as error:
            reason = f"{path} is damaged, or was not saved by learn: {error!s:.200}"
            raise tokenloom.OptionError(reason, option="learned") from None

    def check(self, model: tokenloom.Model, shape: Any) -> None:
        """Raises `MismatchError` for another model or class."""
        self.lesson_for(model, Shape(shape))

    def lesson_for(self, model: tokenloom.Model, shape: Shape) -> Lesson:
        header, outline, signature = self._header, outline_of(shape), self._arrays["signature"]
        if header.shape != outline:
            changes = ", ".join(sorted({*header.shape} ^ {*outline})) or "the order of the fields"
            raise MismatchError(
                f"it is for another class, and these differ: {changes:.400}", option="learned"
            )
        if (
            header.model_digest != digest_of_model(model)
            or _likeness(signature, signature_of(model)) < _LEAST_LIKENESS
        ):
            raise MismatchError(f"it is for another model, {header.model_name}", option="learned")
        fields = fields_of(shape.root)
        if len(header.habits) != len(fields):
            raise tokenloom.OptionError("its file is damaged: a field is missing", option="learned")
        labels = {
            each.name: self._linear(f"label-{at}", len(signature), len(each.choices))
            for at, each in enumerate(fields)
            if not each.node.is_copied
        }
        words = self._linear("words", 2 * len(signature) + PLACE_COUNT, 3 * max(len(fields) - len(labels), 1))
        knowledge = Knowledge(
            dict(zip(fields, header.habits, strict=True)), Tagger(words, labels), learning_weights()
        )
        unlearned = {top for at, (_, top) in enumerate(shape.root.parts()) if at in header.unlearned}
        return Lesson(knowledge, Calibration(header.calibration), unlearned, header.conventions)

    def __repr__(self) -> str:
        return f"<Learned from {self.documents} documents with {self._header.model_name}>"

    def _linear(self, name: str, inputs: int, outputs: int) -> Linear:
        if name not in self._arrays or self._arrays[name].shape != (inputs + 1, outputs):
            raise tokenloom.OptionError(f"its file is damaged: {name}.npy does not fit", option="learned")
        return Linear(self._arrays[name][:-1], self._arrays[name][-1])

    def _packed(self) -> bytes:
        """The same bytes for the same content: a `ZipInfo` has a fixed date."""
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_HEADER), self._header.model_dump_json())
            for name, array in self._arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                    np.save(member, array)
        return file.getvalue()


def arrays_of(model: tokenloom.Model, knowledge: Knowledge) -> dict[str, Floats]:
    """A map's last row is its bias."""
    words, labels = knowledge.tagger
    maps = {
        f"label-{at}": labels[each.name] for at, each in enumerate(knowledge.habits) if each.name in labels
    }
    arrays = {name: np.vstack(each, dtype=np.float32) for name, each in {"words": words, **maps}.items()}
    return {"signature": signature_of(model), **arrays}


def outline_of(shape: Shape) -> list[str]:
    """Names and kinds. A class and its JSON Schema have the same one."""
    return [
        f"{name_of(path)} ({' | '.join(node.labels) or node.kind.replace('decimal', 'number')})"
        for path, node in shape.every_node()
        if not node.members
    ]


def digest_of_model(model: tokenloom.Model) -> str:
    return hashlib.sha256(json.dumps(sorted(model.metadata.items())).encode()).hexdigest()[:16]


def learning_weights() -> Weights:
    return fitted_weights(__package__)


def _likeness(first: Floats, second: Floats) -> float:
    if first.shape != second.shape:
        return 0
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))
