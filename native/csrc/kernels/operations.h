// The operations of a ggml graph that the kernels compute. All of ggml's threads call `run` at once.
#pragma once
#include <atomic>

#include "ggml.h"
#include "simd.h"

struct ggml_threadpool;

// One of the threads that compute an operation.
struct Thread {
    int index, count;
    void *scratch;
    ggml_threadpool *pool;
    void (*barrier)(ggml_threadpool *);

    void wait_for_all() const { barrier(pool); }
};

struct Operation {
    size_t (*scratch_bytes)(const ggml_tensor *node, int n_threads);
    void (*run)(const ggml_tensor *node, const Thread &thread);
};

// MUL_MAT and MUL_MAT_ID, and GET_ROWS, on packed weights.
extern const Operation PRODUCT, ROW_LOOKUP;
// FLASH_ATTN_EXT, where `can_attend` says so.
extern const Operation ATTENTION;
bool can_attend(const ggml_tensor *node);

// Hands out parts of the scratch memory. With none, it only measures.
class Arena {
public:
    explicit Arena(void *memory = nullptr) : start(round_up(uintptr_t(memory), CACHE_LINE)) {}

    template <class Item>
    Item *take(size_t count) {
        const uintptr_t part = start + used;
        used += round_up(count * sizeof(Item), CACHE_LINE);
        return reinterpret_cast<Item *>(part);
    }
    size_t bytes() const { return used + CACHE_LINE; }

private:
    uintptr_t start;
    size_t used = 0;
};

template <class Item>
Item *element(const ggml_tensor *tensor, int64_t i1, int64_t i2 = 0, int64_t i3 = 0) {
    const size_t *step = tensor->nb;
    return reinterpret_cast<Item *>(static_cast<char *>(tensor->data) + i1 * step[1] + i2 * step[2] + i3 * step[3]);
}
