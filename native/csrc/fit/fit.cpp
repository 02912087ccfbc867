#include "fit.h"

#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

#include "llama.h"

// llama.cpp installs no header for these. The linker checks the parameters through the mangled names;
// the row's layout is checked only by the tests, so compare it with common/fit.h when the pin moves.
enum common_params_fit_status { FIT_FOUND, FIT_NOT_FOUND, FIT_FAILED };
struct common_fit_extra_model;
struct common_memory_breakdown_row {
    enum { DEVICE, HOST, BUFFER_TYPE } kind;
    std::string name, description;
    int64_t total, free;
    size_t model, context, compute;
};
using Paths = std::vector<std::string>;
using Rows = std::vector<common_memory_breakdown_row>;
common_params_fit_status common_fit_params(const Paths &, llama_model_params *, llama_context_params *, float *,
                                           llama_model_tensor_buft_override *, size_t *, uint32_t,
                                           const common_fit_extra_model *, ggml_log_level);
Rows common_fit_measure(const Paths &, const llama_model_params *, const llama_context_params *, uint32_t *,
                        uint32_t *, ggml_log_level);
Rows common_memory_breakdown_rows(const llama_context *);
void common_log_set_verbosity_thold(int);

namespace {

tl_fit_job &begin(void *job) {
    // libllama-common has a log of its own, which writes to the terminal from a thread.
    common_log_set_verbosity_thold(-1);
    return *static_cast<tl_fit_job *>(job);
}

void report(tl_fit_job &job, const Rows &rows) {
    if (rows.size() > TL_MAX_MEMORY_ROWS) throw std::length_error("too many kinds of buffer");
    job.n_rows = 0;
    for (const auto &row : rows) {
        tl_memory_row &out = job.rows[job.n_rows++];
        out = {"", row.kind == row.DEVICE, row.model, row.context, row.compute};
        std::snprintf(out.name, sizeof out.name, "%s", row.name.c_str());
    }
}

}  // namespace

void tl_fit(void *opaque) {
    tl_fit_job &job = begin(opaque);
    std::vector<size_t> margins(llama_max_devices(), job.margin);
    const auto status = common_fit_params(
        {job.path}, static_cast<llama_model_params *>(job.model_params),
        static_cast<llama_context_params *>(job.context_params), job.tensor_split,
        static_cast<llama_model_tensor_buft_override *>(job.overrides), margins.data(), job.min_ctx, nullptr,
        GGML_LOG_LEVEL_ERROR);
    if (status == FIT_FAILED) throw std::runtime_error("a trial load failed");
    job.status = status == FIT_FOUND ? TL_FITS : TL_DOES_NOT_FIT;
}

void tl_estimate(void *opaque) {
    tl_fit_job &job = begin(opaque);
    report(job, common_fit_measure({job.path}, static_cast<llama_model_params *>(job.model_params),
                                   static_cast<llama_context_params *>(job.context_params), nullptr, nullptr,
                                   GGML_LOG_LEVEL_ERROR));
}

void tl_measure_loaded(void *opaque) {
    tl_fit_job &job = begin(opaque);
    report(job, common_memory_breakdown_rows(static_cast<const llama_context *>(job.loaded_context)));
}
