#include "media.h"

#include <mutex>
#include <stdexcept>

#include "mtmd.h"

namespace {

tl_media_job &begin(void *job) {
    static std::once_flag once;
    std::call_once(once, [] {
        ggml_log_callback log;
        void *user;
        llama_log_get(&log, &user);
        mtmd_log_set(log, user);
    });
    return *static_cast<tl_media_job *>(job);
}

mtmd_context_params params_of(const tl_media_job &job) {
    mtmd_context_params params = mtmd_context_params_default();
    params.use_gpu = job.use_gpu;
    params.n_threads = job.n_threads;
    if (job.most_cells > 0) params.image_max_tokens = job.most_cells;
    params.print_timings = false;
    return params;
}

// libmtmd has logged the reason.
void require(bool done) {
    if (!done) throw std::runtime_error("");
}

}  // namespace

void tl_media_load(void *opaque) {
    tl_media_job &job = begin(opaque);
    const auto *model = static_cast<const llama_model *>(job.model);
    require((job.projector = mtmd_init_from_file(job.path, model, params_of(job))));
    job.width = llama_model_n_embd_inp(model);
}

void tl_media_split(void *opaque) {
    tl_media_job &job = begin(opaque);
    const mtmd::bitmap_ptr bitmap(
        job.height ? mtmd_bitmap_init(job.width, job.height, static_cast<const unsigned char *>(job.data))
                   : mtmd_bitmap_init_from_audio(job.width, static_cast<const float *>(job.data)));
    const mtmd_input_part part = {nullptr, bitmap.get()}, *parts = &part;
    require(mtmd_tokenize_from_parts(job.projector, job.chunks, &parts, 1, false) == 0);
}

void tl_media_encode(void *opaque) {
    tl_media_job &job = begin(opaque);
    require(mtmd_encode_chunk(job.projector, job.chunk) == 0);
    job.embeddings = mtmd_get_output_embd(job.projector);
}

void tl_media_estimate(void *opaque) {
    tl_media_job &job = begin(opaque);
    const auto found = mtmd_get_memory_usage(job.path, params_of(job));
    const auto &usage = found.backend_mem_usage;
    job.most_cells = found.image_max_tokens;
    job.non_causal = found.use_non_causal;
    require(!usage.empty());
    for (const auto &[device, bytes] : usage) {
        const bool is_host = !device || ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_CPU;
        (is_host ? job.host_bytes : job.gpu_bytes) += bytes;
    }
}
