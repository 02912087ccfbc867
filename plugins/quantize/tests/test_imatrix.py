import gzip
import json
import runpy
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import tokenloom
from tokenloom.cli.main import main
from tokenloom_quantize import ImportanceEntry, load_imatrix

SMALL = {"a.weight": ImportanceEntry([[2, 4, 6]], [2]), "b.weight": ImportanceEntry([[8, 0], [5, 5]], [4, 0])}


def test_a_gguf_matrix(save_gguf):
    extra = {"a.weight.in_sum": [[1, -2, 3]], "a.weight.stats": [np.nan] * 12}
    matrix = load_imatrix(save_gguf(SMALL, "named wrongly é.dat", **extra))
    assert (matrix.format, matrix.chunk_count, matrix.chunk_size) == ("gguf", 7, 512)
    assert matrix.datasets == ("/data/wiki.txt", "código.txt")
    a, b = matrix.entries.values()
    assert (a.sums.tolist(), a.counts.tolist(), a.input_sums.tolist()) == ([[2, 4, 6]], [2], [[1, -2, 3]])
    assert (b.importance.tolist(), b.input_sums) == ([[2, 0], [1, 1]], None)


@pytest.mark.parametrize(("trailer", "facts"), [(True, (("wiki.txt",), 7, None)), (False, ((), None, None))])
def test_a_legacy_matrix(save_legacy, trailer, facts):
    matrix = load_imatrix(save_legacy(SMALL | {"means": ImportanceEntry([[3, 5]], [0])}, trailer=trailer))
    assert (matrix.format, matrix.datasets, matrix.chunk_count, matrix.chunk_size) == ("legacy", *facts)
    importance = [entry.importance.tolist() for entry in matrix.entries.values()]
    assert importance == [[[1, 2, 3]], [[2, 0, 1.25, 1.25]], [[3, 5]]]


def test_a_file_cut_anywhere_is_refused(save_gguf, save_legacy):
    # A GGUF ends with padding, and the legacy trailer is optional.
    for path, is_whole in [
        (save_gguf(SMALL), lambda lost: lost <= 24),
        (save_legacy(SMALL), {16}.__contains__),
    ]:
        whole = path.read_bytes()
        for length in range(4, len(whole)):
            path.write_bytes(whole[:length])
            if is_whole(len(whole) - length):
                assert load_imatrix(path).entries["b.weight"].sums.ravel().tolist() == [8, 0, 5, 5]
            else:
                with pytest.raises(tokenloom.ModelError, match="is truncated"):
                    load_imatrix(path)


GGUF_KEY = b"GGUF" + struct.pack("<IQQQ1s", 3, 0, 1, 1, b"k")
GGUF_TENSOR = b"GGUF" + struct.pack("<IQQQ1s", 3, 1, 0, 1, b"t")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (struct.pack("<ii", 1, 2**31 - 1), "the length of the name of entry 1 is 2147483647"),
        (struct.pack("<ii", 1, -1), "the length of the name of entry 1 is -1"),
        (struct.pack("<ii1sii", 1, 1, b"a", 1, 2**31 - 1), "a takes 8589934588 bytes"),
        (struct.pack("<ii1sii", 1, 1, b"a", -5, 1), "the count of a is -5"),
        (struct.pack("<i", 2) + struct.pack("<i1siif", 1, b"a", 1, 1, 0) * 2, "it has a twice"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "the number of tensors is"),
        (b"GGUF" + struct.pack(">IQQ", 3, 0, 0), "little-endian"),
        (GGUF_KEY + struct.pack("<IIQ", 9, 0, 2**60), "the length of k is"),
        (GGUF_KEY + struct.pack("<IIQ", 9, 9, 1), "unknown type 9"),
        (GGUF_TENSOR + struct.pack("<I2QIQ", 2, 2**30, 2**30, 0, 0), "t takes 4611686018427387904 bytes"),
        (GGUF_TENSOR + struct.pack("<IQIQ", 1, 1, 0, 2**63), "does not follow"),
        (GGUF_TENSOR + struct.pack("<IQIQ", 1, 1, 1, 0), "t is not F32"),
        (b"The calibration text", "not an importance matrix.*The calibration"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (gzip.compress(b"GGUF", mtime=0), "compressed"),
    ],
)
def test_what_is_no_matrix_is_refused_without_allocating(tmp_path, data, cause):
    (path := tmp_path / "bad").write_bytes(data + bytes(64))
    tracemalloc.start()
    try:
        with pytest.raises(tokenloom.ModelError, match=cause):
            load_imatrix(path)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"c.in_sum2": [[1]]}, "c lacks its counts"),
        ({"c.counts": [[1]]}, "c lacks its sums"),
        ({"a.weight.counts": [[1], [1]]}, "do not fit"),
        ({"a.weight.in_sum": [[1]]}, "do not fit"),
        ({"a.weight.counts": [[np.nan]]}, "a count that is"),
    ],
)
def test_sums_and_counts_must_fit(save_gguf, tensors, cause):
    with pytest.raises(tokenloom.ModelError, match=cause):
        load_imatrix(save_gguf(SMALL, **tensors))


def test_other_paths(tmp_path, source):
    (tmp_path / "empty").touch()
    causes = {
        source: "but a model",
        tmp_path: "directory",
        tmp_path / "no": "No such",
        tmp_path / "empty": "is empty",
    }
    for path, cause in causes.items():
        with pytest.raises(tokenloom.ModelError, match=cause):
            load_imatrix(path)


def test_the_summary(save_gguf, capsys):
    layers = {"blk.10.up": ImportanceEntry([[np.inf, 12]], [1]), "blk.9.up": SMALL["b.weight"]}
    path = str(save_gguf(layers))
    assert main(["imatrix", path]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[2:5] == ["chunk count 7", "chunk size 512", "tensors 2"]
    assert lines[-2:] == [
        "blk.*.up 3 1 2 0 4.667 12 1 1",
        "blk.10.up has NaN or infinite values, and cannot be used",
    ]
    assert main(["imatrix", path, "--json"]) == 0
    tensors = json.loads(capsys.readouterr().out)["tensors"]
    assert [(name, row["mean"]) for name, row in tensors.items()] == [("blk.9.up", 1), ("blk.10.up", 12)]


def test_damaged_files(tmp_path):
    try_case = runpy.run_path(str(Path(__file__).parents[1] / "fuzz" / "imatrix.py"))["try_case"]
    assert {try_case(case, tmp_path / "matrix") for case in range(300)} == {"read", "refused"}
