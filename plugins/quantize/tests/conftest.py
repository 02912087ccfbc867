import struct

import gguf
import numpy as np
import pytest
from tiny_models import TOKENS

from tokenloom_quantize import ImportanceEntry, ImportanceMatrix

# The K and IQ types need rows of 256.
WIDTH, EXPERTS = 256, 2
ATTENTION = [f"blk.0.attn_{name}.weight" for name in ("q", "k", "v", "output")]
EXPERT_LAYERS = [f"blk.0.ffn_{name}_exps.weight" for name in ("gate", "up", "down")]


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture
def source(tmp_path):
    """A one-layer mixture of experts with random weights."""
    writer = gguf.GGUFWriter(path := tmp_path / "source.gguf", "llama")
    writer.add_context_length(256)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(1)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(4)
    writer.add_expert_count(EXPERTS)
    writer.add_expert_used_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(TOKENS)
    writer.add_token_types([2, 3, 3, *[6] * 256, 1])
    shapes = (
        dict.fromkeys(["token_embd.weight", "output.weight"], (len(TOKENS), WIDTH))
        | dict.fromkeys(["output_norm.weight", "blk.0.attn_norm.weight", "blk.0.ffn_norm.weight"], (WIDTH,))
        | dict.fromkeys(ATTENTION, (WIDTH, WIDTH))
        | dict.fromkeys(EXPERT_LAYERS, (EXPERTS, WIDTH, WIDTH))
        | {"blk.0.ffn_gate_inp.weight": (EXPERTS, WIDTH)}
    )
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(name, rng.standard_normal(shape, np.float32) * 0.1)
    finish(writer)
    return path


@pytest.fixture
def entries():
    """Every eighth column matters: from column 0 in a first matrix, from column 1 in a second."""
    sums = np.full((EXPERTS, WIDTH), 4, np.float32)
    sums[0, 0::8] = sums[1, 1::8] = 4000
    return {name: ImportanceEntry(sums[:1].copy(), [4]) for name in ATTENTION} | {
        name: ImportanceEntry(sums.copy(), [4, 4]) for name in EXPERT_LAYERS
    }


@pytest.fixture
def matrix(entries):
    return ImportanceMatrix(entries)


@pytest.fixture
def save_gguf(tmp_path):
    def save(entries, name="matrix.gguf", **more_tensors):
        writer = gguf.GGUFWriter(path := tmp_path / name, "")
        writer.add_type("imatrix")
        writer.add_array("imatrix.datasets", ["/data/wiki.txt", "código.txt"])
        writer.add_uint32("imatrix.chunk_count", 7)
        writer.add_uint32("imatrix.chunk_size", 512)
        tensors = {}
        for stem, entry in entries.items():
            tensors |= {f"{stem}.in_sum2": entry.sums, f"{stem}.counts": entry.counts[:, None]}
        for key, values in (tensors | more_tensors).items():
            writer.add_tensor(key, np.asarray(values, np.float32))
        finish(writer)
        return path

    return save


@pytest.fixture
def save_legacy(tmp_path):
    def save(entries, name="matrix.dat", trailer=True):
        data = struct.pack("<i", len(entries))
        for key, entry in entries.items():
            data += struct.pack(f"<i{len(key)}sii", len(key), key.encode(), entry.counts[0], entry.sums.size)
            data += entry.sums.tobytes()
        (path := tmp_path / name).write_bytes(data + struct.pack("<ii8s", 7, 8, b"wiki.txt") * trailer)
        return path

    return save
