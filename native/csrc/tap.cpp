#include <map>
#include <string>
#include <vector>

#include "shim.h"

struct tl_tap {
    // By the tensor's name in the graph.
    std::map<std::string, std::vector<float>, std::less<>> rows;
};

namespace {

std::string name_of(int32_t layer) { return "l_out-" + std::to_string(layer - 1); }

// ggml asks about each tensor, and calls again with those that were wanted once they are computed.
bool on_tensor(ggml_tensor *tensor, bool is_asking, void *tap) {
    auto &rows = static_cast<tl_tap *>(tap)->rows;
    const auto found = rows.find(tensor->name);
    if (found == rows.end() || tensor->type != GGML_TYPE_F32 || !ggml_is_contiguous(tensor)) return !is_asking;
    if (!is_asking) {
        const size_t held = found->second.size();
        found->second.resize(held + ggml_nelements(tensor));
        ggml_backend_tensor_get(tensor, found->second.data() + held, 0, ggml_nbytes(tensor));
    }
    return true;
}

}  // namespace

tl_tap *tl_tap_new(void) { return new tl_tap; }

void tl_tap_free(tl_tap *tap) { delete tap; }

void tl_tap_attach(tl_tap *tap, llama_context_params *params) {
    params->cb_eval = on_tensor;
    params->cb_eval_user_data = tap;
}

void tl_tap_select(tl_tap *tap, const int32_t *layers, size_t count) {
    tap->rows.clear();
    for (size_t i = 0; i < count; ++i) tap->rows[name_of(layers[i])];
}

const float *tl_tap_rows(tl_tap *tap, int32_t layer, size_t size) {
    const auto found = tap->rows.find(name_of(layer));
    return found != tap->rows.end() && found->second.size() == size ? found->second.data() : nullptr;
}
