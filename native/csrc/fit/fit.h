// llama.cpp's memory fitting. It lives in libllama-common, which an installation may lack, so it is an extension
// of its own. Each function takes a tl_fit_job and may throw: run it through tl_run_alone.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { TL_MAX_MEMORY_ROWS = 64 };
enum tl_fit_status { TL_FITS, TL_DOES_NOT_FIT };

struct tl_memory_row {
    char name[64];
    bool is_gpu;
    size_t model, context, compute;
};

struct tl_fit_job {
    const char *path;
    void *model_params;
    void *context_params;
    const void *loaded_context;
    // Where fitting writes the arrays that model_params then points to.
    float *tensor_split;
    void *overrides;
    size_t margin;
    uint32_t min_ctx;

    enum tl_fit_status status;
    size_t n_rows;
    struct tl_memory_row rows[TL_MAX_MEMORY_ROWS];
};

void tl_fit(void *job);
void tl_estimate(void *job);
void tl_measure_loaded(void *job);
