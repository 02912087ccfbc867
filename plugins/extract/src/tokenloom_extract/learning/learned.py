"""What was learned, and its file: a ZIP archive of `learned.json` and arrays in NumPy's format."""

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

import tokenloom

from ..reading.brief import Brief
from ..records import replacing
from ..shapes import Shape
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
    conventions: Mapping[str, int]
    habits: list[Habits]
    held_out: dict[str, list[Mark]]
    """By the digest of a document with its values."""


class Learned:
    """What `learn` gives, for the option `learned`.

    Its file is a ZIP archive of `learned.json` and NumPy arrays, with a format version and no pickle.
    """

    def __init__(self, header: Header, arrays: Mapping[str, Floats]) -> None:
        self.header, self._arrays = header, arrays
        self.documents = header.documents
        """How many it learned from."""
        self.holds_text = header.holds_text
        """Whether it has reviewed values, and the words beside them, as text."""
        self.not_found: list[NotFound] = []
        """The reviewed values that are not in their texts. They are not saved."""

    @classmethod
    def of(cls, brief: Brief, known: Knowledge, held_out: dict[str, list[Mark]], reviewed: str) -> "Learned":
        """Packs the learner's results. Users call `learn` or `load`."""
        header = Header(
            holds_text=any(each.values or each.before or each.after for each in known.habits.values()),
            documents=len(held_out),
            model_name=brief.model.metadata.get("general.name", "a model without a name"),
            model_digest=_digest_of(brief.model),
            shape=_outline_of(brief.shape),
            reviewed_digest=reviewed,
            unlearned=[at for at, top in enumerate(brief.keys) if top in known.unlearned],
            calibration=dict(known.calibration.weights),
            conventions=dict(known.conventions),
            habits=list(known.habits.values()),
            held_out=held_out,
        )
        words, labels = known.tagger
        maps = {f"label-{at}": labels[each] for at, each in enumerate(known.habits) if each in labels}
        # A map's last row is its bias.
        arrays = {name: np.vstack(each, dtype=np.float32) for name, each in {"words": words, **maps}.items()}
        return cls(header, {"signature": signature_of(brief.model), **arrays})

    @property
    def held_out(self) -> Evaluation:
        """Its accuracy on the reviewed documents, each read by what the others teach."""
        return Evaluation.of(list(self.header.held_out.values()), WANTED_PRECISION)

    @cached_property
    def digest(self) -> str:
        """A hash of its content. A job's records have it as `learned`."""
        return hashlib.sha256(self._packed()).hexdigest()[:16]

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(Path(path)) as draft:
            draft.write_bytes(self._packed())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Learned":
        """Reads a file that `save` wrote. One that is damaged or of a newer format raises `OptionError`."""
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(each.file_size for each in archive.infolist()) > _MOST_BYTES:
                    raise ValueError(f"it unpacks to more than {_MOST_BYTES >> 20} MiB")
                members = {name: io.BytesIO(archive.read(name)) for name in archive.namelist()}
            if (stored := json.load(members.pop(_HEADER)))["format"] <= FORMAT:
                arrays = {name.removesuffix(".npy"): np.load(each) for name, each in members.items()}
                if not all(each.dtype == np.float32 and np.isfinite(each).all() for each in arrays.values()):
                    raise ValueError("an array has other values than finite floats")
                if arrays["signature"].ndim != 1:
                    raise ValueError("its signature is no vector")
                return cls(Header.model_validate(stored), arrays)
            reason = f"{path} has format {stored['format']}, from a newer tokenloom"
        except OSError as error:
            reason = f"cannot read {path}: {error.strerror}"
        except Exception as error:
            reason = f"{path} is damaged, or was not saved by learn: {error!s:.200}"
        raise tokenloom.OptionError(reason, option="learned")

    def knowledge_for(self, model: tokenloom.Model, shape: Shape) -> Knowledge:
        """In terms of this shape's nodes. It raises `MismatchError` for another model or class."""
        header, outline, signature = self.header, _outline_of(shape), self._arrays["signature"]
        if header.shape != outline:
            names = ", ".join(sorted({*header.shape} ^ {*outline})) or "the order of the fields"
            raise MismatchError(f"it is for another class, and these differ: {names:.400}", option="learned")
        if header.model_digest != _digest_of(model) or not _are_alike(signature, signature_of(model)):
            raise MismatchError(f"it is for another model, {header.model_name}", option="learned")
        if len(header.habits) != len(fields := fields_of(shape.root)):
            raise tokenloom.OptionError("its file is damaged: a field is missing", option="learned")
        labels = {
            each: self._linear(f"label-{at}", len(signature), len(each.choices))
            for at, each in enumerate(fields)
            if not each.node.is_copied
        }
        words = self._linear("words", 2 * len(signature) + PLACE_COUNT, 3 * max(len(fields) - len(labels), 1))
        habits, calibration = dict(zip(fields, header.habits, strict=True)), Calibration(header.calibration)
        unlearned = {top for at, (_, top) in enumerate(shape.root.parts()) if at in header.unlearned}
        return Knowledge(habits, Tagger(words, labels), calibration, unlearned, header.conventions)

    def __repr__(self) -> str:
        return f"<Learned from {self.documents} documents with {self.header.model_name}>"

    def _linear(self, name: str, inputs: int, outputs: int) -> Linear:
        if name not in self._arrays or self._arrays[name].shape != (inputs + 1, outputs):
            raise tokenloom.OptionError(f"its file is damaged: {name}.npy does not fit", option="learned")
        return Linear(self._arrays[name][:-1], self._arrays[name][-1])

    def _packed(self) -> bytes:
        """The same bytes for the same content: a `ZipInfo` has a fixed date."""
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_HEADER), self.header.model_dump_json())
            for name, array in self._arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                    np.save(member, array)
        return file.getvalue()


def _outline_of(shape: Shape) -> list[str]:
    """Names and kinds. A class and its JSON Schema have the same one."""
    return [
        f"{name_of(path)} ({' | '.join(node.labels) or node.kind.replace('decimal', 'number')})"
        for path, node in shape.every_node()
        if not node.members
    ]


def _digest_of(model: tokenloom.Model) -> str:
    return hashlib.sha256(json.dumps(sorted(model.metadata.items())).encode()).hexdigest()[:16]


def _are_alike(first: Floats, second: Floats) -> bool:
    lengths = np.linalg.norm(first) * np.linalg.norm(second) + 1e-9
    return first.shape == second.shape and bool(first @ second >= _LEAST_LIKENESS * lengths)
