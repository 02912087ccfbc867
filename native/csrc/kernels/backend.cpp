// How the kernels get into llama.cpp: as an "extra buffer type" of ggml's CPU back end.
// The first such type is offered each weight at load, and all are asked about each operation.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "ggml-cpu/traits.h"
#include "operations.h"
#include "packing.h"

// The wheels choose a CPU back end at run time, so nothing here is linked to one.
ggml::cpu::tensor_traits::~tensor_traits() = default;
ggml::cpu::extra_buffer_type::~extra_buffer_type() = default;

namespace {

void (*barrier)(ggml_threadpool *);
void (*multiply_in_ggml)(const ggml_compute_params *, ggml_tensor *);
ggml_backend_buffer_type buffer_type;

// How the model that this thread is loading wants its weights. llama.cpp has no field for that.
struct Loading {
    bool packs, packs_embedding, is_locked;
};
thread_local Loading loading;

bool is_packed(const ggml_tensor *tensor) { return tensor && tensor->buffer && tensor->buffer->buft == &buffer_type; }
bool is_weight(const ggml_tensor *tensor) {
    return tensor->buffer && tensor->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}
bool is_product(const ggml_tensor *node) { return node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID; }

// A graph does not say whose it is. It is ours where the nearest products before a node have packed weights.
// Those in floats do not count: a quantized cache rotates its queries with one.
bool follows_packed_weights(const ggml_tensor *node, int depth = 16) {
    if (!node || depth == 0) return false;
    if (is_packed(node->src[0])) return true;
    if (is_product(node) && node->src[0]->type != GGML_TYPE_F32) return false;
    return follows_packed_weights(node->src[0], depth - 1) || follows_packed_weights(node->src[1], depth - 1);
}

class OwnOperation : public ggml::cpu::tensor_traits {
public:
    explicit OwnOperation(const Operation &operation) : operation(operation) {}

    bool work_size(int n_threads, const ggml_tensor *node, size_t &size) override {
        size = operation.scratch_bytes(node, n_threads);
        return true;
    }
    bool compute_forward(ggml_compute_params *params, ggml_tensor *node) override {
        operation.run(node, {params->ith, params->nth, params->wdata, params->threadpool, barrier});
        return true;
    }

private:
    const Operation &operation;
};

// For the small matrices that stay in floats, such as the experts' router. ggml's plain path rounds alike in any batch.
class PlainProduct : public ggml::cpu::tensor_traits {
    bool work_size(int, const ggml_tensor *, size_t &) override { return false; }
    bool compute_forward(ggml_compute_params *params, ggml_tensor *node) override {
        ggml_compute_params plain = *params;
        plain.use_ref = true;
        multiply_in_ggml(&plain, node);
        return true;
    }
};

class Dispatcher : public ggml::cpu::extra_buffer_type {
    OwnOperation product{PRODUCT}, row_lookup{ROW_LOOKUP}, attention{ATTENTION};
    PlainProduct plain_product;

    bool supports_op(ggml_backend_dev_t, const ggml_tensor *node) override {
        const ggml_tensor *weights = node->src[0], *inputs = node->src[1];
        if (!is_packed(weights) || !matrix_kernel(weights->type) || weights->ne[3] > 1) return false;
        // The loader asks with a buffer that it has not yet marked as weights.
        const bool is_placed = is_weight(weights);
        if (!is_placed && !loading.packs) return false;
        if (node->op == GGML_OP_GET_ROWS) {
            // Graphs take views of the other tables.
            const bool is_wanted = loading.packs_embedding && !std::strcmp(weights->name, "token_embd.weight");
            return (is_placed || is_wanted) && ggml_is_matrix(weights) && ggml_is_vector(inputs);
        }
        return (node->op == GGML_OP_MUL_MAT_ID || (node->op == GGML_OP_MUL_MAT && ggml_is_matrix(weights))) &&
               inputs->type == GGML_TYPE_F32 && inputs->nb[0] == sizeof(float);
    }

    ggml::cpu::tensor_traits *get_tensor_traits(const ggml_tensor *node) override {
        const ggml_tensor *first = node->src[0];
        if (node->op == GGML_OP_FLASH_ATTN_EXT) {
            return follows_packed_weights(first) && can_attend(node) ? &attention : nullptr;
        }
        if (node->op == GGML_OP_GET_ROWS) return is_packed(first) ? &row_lookup : nullptr;
        if (!is_product(node)) return nullptr;
        if (is_packed(first)) return &product;
        const bool is_small = node->op == GGML_OP_MUL_MAT && first->type == GGML_TYPE_F32 && is_weight(first) &&
                              ggml_get_op_params_i32(node, 1) != GGML_HINT_SRC0_IS_HADAMARD;
        return is_small && follows_packed_weights(node->src[1]) ? &plain_product : nullptr;
    }
};

#if defined(__linux__)
std::pair<void *, size_t> whole_pages(const void *start, size_t size) {
    const uintptr_t page = sysconf(_SC_PAGESIZE), first = round_up(uintptr_t(start), page);
    return {reinterpret_cast<void *>(first), std::max(first, (uintptr_t(start) + size) / page * page) - first};
}

// llama.cpp would keep a mapped file's pages in the process, beside their packed copy. Other memory would be
// erased, so this asks for the right to write, which only the mapping of a file that is open to read is refused.
void release_if_mapped(const void *start, size_t size) {
    const auto [pages, length] = whole_pages(start, size);
    if (mprotect(pages, length, PROT_READ | PROT_WRITE) && errno == EACCES) madvise(pages, length, MADV_DONTNEED);
}

// Faults on small pages would be most of the time that loading takes.
void prefer_huge_pages(const void *start, size_t size) {
    const auto [pages, length] = whole_pages(start, size);
    madvise(pages, length, MADV_HUGEPAGE);
}
#else
void release_if_mapped(const void *, size_t) {}
void prefer_huge_pages(const void *, size_t) {}
#endif

void set_tensor(ggml_backend_buffer_t, ggml_tensor *weights, const void *rows, size_t offset, size_t size) {
    GGML_ASSERT(offset == 0 && size == ggml_nbytes(weights));
    pack(weights, rows);
    release_if_mapped(rows, size);
}

void get_tensor(ggml_backend_buffer_t, const ggml_tensor *weights, void *to, size_t offset, size_t size) {
    std::vector<char> row(weights->nb[1]);
    for (size_t done = 0; done < size;) {
        const size_t skipped = (offset + done) % row.size(), count = std::min(row.size() - skipped, size - done);
        unpack_row(weights, (offset + done) / row.size(), row.data());
        std::memcpy(static_cast<char *>(to) + done, row.data() + skipped, count);
        done += count;
    }
}

ggml_backend_buffer_t allocate(ggml_backend_buffer_type_t, size_t size) {
    ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
    if (!buffer) return nullptr;
    buffer->buft = &buffer_type;
    buffer->iface.set_tensor = set_tensor;
    buffer->iface.get_tensor = get_tensor;
    buffer->iface.cpy_tensor = nullptr;
    void *memory = ggml_backend_buffer_get_base(buffer);
    prefer_huge_pages(memory, size);
    // llama.cpp locks only buffers in ggml's own layout.
    if (loading.is_locked && mlock(memory, size)) GGML_LOG_WARN("cannot lock the weights: %s\n", std::strerror(errno));
    return buffer;
}

}  // namespace

#pragma GCC visibility push(default)

// Takes a handle of the CPU back end, from dlopen, before any model is loaded. Null if it lacks a function.
extern "C" ggml_backend_buffer_type_t tl_kernels_install(void *back_end) {
    const auto find = [=](auto &function, const char *name) {
        return function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(back_end, name));
    };
    ggml_backend_reg_t (*registry)();
    std::vector<ggml_backend_buffer_type_t> &(*extra_types)();
    if (!find(barrier, "ggml_barrier") || !find(multiply_in_ggml, "ggml_compute_forward_mul_mat") ||
        !find(registry, "ggml_backend_cpu_reg") || !find(extra_types, "_Z39ggml_backend_cpu_get_extra_buffer_typesv")) {
        return nullptr;
    }
    if (buffer_type.context) return &buffer_type;
    buffer_type.iface.get_name = [](ggml_backend_buffer_type_t) { return "CPU_TOKENLOOM"; };
    buffer_type.iface.get_alignment = [](ggml_backend_buffer_type_t) -> size_t { return CACHE_LINE; };
    buffer_type.iface.get_alloc_size = [](ggml_backend_buffer_type_t, const ggml_tensor *weights) {
        return packed_bytes(weights);
    };
    buffer_type.iface.alloc_buffer = allocate;
    buffer_type.device = ggml_backend_reg_dev_get(registry(), 0);
    buffer_type.context = static_cast<ggml::cpu::extra_buffer_type *>(new Dispatcher);
    extra_types().insert(extra_types().begin(), &buffer_type);
    return &buffer_type;
}

// Holds for the models that the calling thread loads from now on.
extern "C" void tl_kernels_prepare(bool packs, bool packs_embedding, bool is_locked) {
    loading = {packs, packs_embedding, is_locked};
}

#pragma GCC visibility pop
