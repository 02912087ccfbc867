"""Damages well-formed importance matrices and runs `tokenloom imatrix` on them.

Each must be summarised or refused with a `tokenloom.Error`, quickly, with no warning, and in memory
that the file's size bounds. A failure names its case, which `--seed CASE --seconds 0` repeats.
"""

import argparse
import io
import json
import random
import struct
import sys
import time
import tracemalloc
import warnings
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import tokenloom
from tokenloom_quantize import imatrix_command

EDGES = [0, 1, 2, 3, 4, 8, 9, 13, 255, 2**16, 200_000, 2**31 - 1, 2**31, 2**32 - 1, 2**62, 2**64 - 1]
FLOATS = [0.0, -1.0, 0.4, 1e-45, 3e38, float("inf"), float("nan")]
MOST_BYTES, MOST_SECONDS = 1 << 20, 1.0


def floats(rng, count):
    return struct.pack(f"<{count}f", *(rng.uniform(0, 9) for _ in range(count)))


def text(code, value):
    return [struct.pack(code, len(value)), value.encode()]


def legacy_fields(rng):
    fields = [struct.pack("<i", count := rng.randint(1, 3))]
    for layer in range(count):
        size = rng.randint(1, 8)
        fields += text("<i", f"blk.{layer}.ffn_up.weight")
        fields += [struct.pack("<i", rng.randint(0, 3)), struct.pack("<i", size), floats(rng, size)]
    return fields + rng.choice([[], [struct.pack("<i", 5), *text("<i", "wiki.txt")]])


def gguf_fields(rng):
    def u32(*values):
        return [struct.pack("<I", value) for value in values]

    def u64(*values):
        return [struct.pack("<Q", value) for value in values]

    alignment = rng.choice([4, 32])
    keys = {
        "general.type": [*u32(8), *text("<Q", "imatrix")],
        "general.alignment": u32(4, alignment),
        "imatrix.datasets": [*u32(9, 8), *u64(2), *text("<Q", "a.txt"), *text("<Q", "b.txt")],
        "imatrix.chunk_count": u32(4, 5),
        "imatrix.chunk_size": u32(4, 512),
        "other.numbers": [*u32(9, 6), *u64(2), floats(rng, 2)],
    }
    shapes = {}
    for layer in range(rng.randint(1, 3)):
        columns, matrices = rng.randint(1, 8), rng.randint(1, 3)
        parts = {"in_sum2": (columns, matrices), "counts": (1, matrices)}
        parts |= rng.choice([{}, {"in_sum": (columns, matrices), "stats": (12, 1)}])
        shapes |= {f"blk.{layer}.ffn_up.weight.{part}": shape for part, shape in parts.items()}
    fields = [b"GGUF", *u32(3), *u64(len(shapes), len(keys))]
    for key, value in keys.items():
        fields += [*text("<Q", key), *value]
    data = []
    for name, (columns, matrices) in shapes.items():
        fields += [*text("<Q", name), *u32(2), *u64(columns, matrices), *u32(0), *u64(sum(map(len, data)))]
        data += [floats(rng, columns * matrices), bytes(-4 * columns * matrices % alignment)]
    return [*fields, bytes(-sum(map(len, fields)) % alignment), *data]


def damaged(rng, fields):
    """Most damage replaces a whole field, as random bytes rarely get past the first length."""
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        index = rng.randrange(len(fields))
        old = fields[index]
        flipped = bytearray(old or b"\0")
        flipped[rng.randrange(len(flipped))] ^= 1 << rng.randrange(8)
        fields[index] = rng.choice(
            [
                (rng.choice(EDGES) % 256 ** len(old)).to_bytes(len(old), "little"),
                struct.pack("<f", rng.choice(FLOATS)) + old[4:],
                rng.choice([field for field in fields if len(field) == len(old)]),
                bytes(flipped),
                rng.randbytes(len(old)),
                rng.choice([b"", old * 2]),
            ]
        )
    whole = b"".join(fields)
    return whole[: rng.randrange(len(whole) + 1)] if rng.random() < 0.1 else whole


def summarise(path, as_json):
    with redirect_stdout(io.StringIO()) as output, warnings.catch_warnings(action="error"):
        imatrix_command.run(argparse.Namespace(file=path, json=as_json, tensors=False), None)
    if as_json:
        json.dumps(json.loads(output.getvalue()), allow_nan=False)


def try_case(case, path):
    rng = random.Random(case)
    fields = rng.choice([legacy_fields, gguf_fields])(rng)
    path.write_bytes(b"".join(fields))
    summarise(path, as_json=True)
    path.write_bytes(damaged(rng, fields))
    started = time.process_time()
    tracemalloc.start()
    try:
        summarise(path, as_json=rng.random() < 0.5)
    except tokenloom.Error as error:
        assert str(error).startswith(f"{path} ") and str(error).isprintable() and len(str(error)) < 1000, (
            error
        )
        return "refused"
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < MOST_BYTES, f"{peak} bytes were allocated"
        assert time.process_time() - started < MOST_SECONDS, "too slow"
    return "read"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0, help="the first case")
    arguments = parser.parse_args()
    outcomes, end = Counter(), time.monotonic() + arguments.seconds
    with TemporaryDirectory() as folder:
        while not outcomes or time.monotonic() < end:
            case = arguments.seed + outcomes.total()
            try:
                outcomes[try_case(case, Path(folder, "matrix"))] += 1
            except Exception:
                print(f"case {case} failed", file=sys.stderr)
                raise
    print(f"{outcomes.total()} damaged files: {outcomes['read']} read, {outcomes['refused']} refused")


if __name__ == "__main__":
    main()
