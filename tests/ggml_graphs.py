"""Runs single ggml operations on one build of our kernels, through ggml's own API."""

import ctypes
from ctypes import c_bool, c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np

from tokenloom_native import kernels
from tokenloom_native._loader import LIBRARY

TYPES = {"F32": 0, "F16": 1, "Q4_0": 2, "Q4_1": 3, "Q5_0": 6, "Q5_1": 7, "Q8_0": 8, "Q4_K": 12, "Q5_K": 13}
TYPES |= {"Q6_K": 14, "IQ4_NL": 20, "IQ4_XS": 23, "I32": 26, "BF16": 30}
WEIGHTS_USAGE = 1


class InitParams(ctypes.Structure):
    _fields_ = [("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool)]


def call(name, *arguments, returns=c_void_p):
    """Plain integers are passed in 64 bits, which serves for pointers, sizes and enums alike."""
    function = (
        getattr(ctypes.CDLL(str(kernels.cpu_back_end())), name, None) or ctypes.CDLL(str(LIBRARY))[name]
    )
    function.restype = returns
    plain = {int: c_int64, float: c_float, np.ndarray: lambda array: c_void_p(array.ctypes.data)}
    return function(*(plain.get(type(each), lambda same: same)(each) for each in arguments))


def quantized(values, kind):
    """ggml's bytes for each row, and the values that they stand for."""
    values = np.ascontiguousarray(values, np.float32)
    width, n_rows = values.shape[-1], values.size // values.shape[-1]
    data = np.empty(
        (*values.shape[:-1], call("ggml_row_size", TYPES[kind], width, returns=c_size_t)), np.uint8
    )
    call("ggml_quantize_chunk", TYPES[kind], values, data, 0, n_rows, width, None)
    return data, dequantized(data, kind, values.shape)


def dequantized(data, kind, shape):
    if kind in ("F16", "F32"):
        return data.view(np.float16 if kind == "F16" else np.float32).astype(np.float64)
    name = "ggml_bf16_to_fp32_row" if kind == "BF16" else f"dequantize_row_{kind.lower().replace('_k', '_K')}"
    call(name, data, values := np.empty(shape, np.float32), values.size)
    return values.astype(np.float64)


class Graph:
    """Shapes are NumPy's, so the reverse of ggml's."""

    def __init__(self, build):
        self._buffer_type = kernels.install(kernels.runnable_builds()[build])[1]
        self._contexts = [call("ggml_init", InitParams(2**20, None, True)) for _ in range(2)]
        self._buffers, self._inputs = [], []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for buffer in self._buffers:
            call("ggml_backend_buffer_free", buffer)
        for context in self._contexts:
            call("ggml_free", context)

    def _tensor(self, context, kind, shape):
        return call("ggml_new_tensor", context, TYPES[kind], len(shape), np.array(shape[::-1], np.int64))

    def weights(self, data, kind, shape):
        tensor = self._tensor(self._contexts[0], kind, shape)
        buffer = call("ggml_backend_alloc_ctx_tensors_from_buft", self._contexts[0], self._buffer_type)
        self._buffers.append(buffer)
        call("ggml_backend_buffer_set_usage", buffer, WEIGHTS_USAGE)
        call("ggml_backend_tensor_set", tensor, data, 0, data.nbytes)
        return tensor

    def input(self, data, kind="F32", shape=None):
        plain = {"F32": np.float32, "I32": np.int32}.get(kind)
        data = np.ascontiguousarray(data, plain)
        self._inputs.append((self._tensor(self._contexts[1], kind, shape or data.shape), data))
        return self._inputs[-1][0]

    def node(self, name, *arguments):
        return call(f"ggml_{name}", self._contexts[1], *arguments)

    def compute(self, node, shape, n_threads=1):
        graph = self.node("new_graph")
        call("ggml_build_forward_expand", graph, node)
        back_end = call("ggml_backend_cpu_init")
        call("ggml_backend_cpu_set_n_threads", back_end, n_threads)
        self._buffers.append(call("ggml_backend_alloc_ctx_tensors", self._contexts[1], back_end))
        call("ggml_backend_buffer_clear", self._buffers[-1], 0x7F)
        for tensor, data in self._inputs:
            call("ggml_backend_tensor_set", tensor, data, 0, data.nbytes)
        status = call("ggml_backend_graph_compute", back_end, graph, returns=c_int)
        call("ggml_backend_free", back_end)
        assert status == 0
        call("ggml_backend_tensor_get", node, result := np.empty(shape, np.float32), 0, result.nbytes)
        return result
