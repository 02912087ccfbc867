// libmtmd, which turns pictures and sound into embeddings. A build of llama.cpp may lack it, so it is an
// extension of its own. A function that takes a tl_media_job may throw: run it through tl_run.
#pragma once
#include <stddef.h>
#include <stdint.h>

struct tl_media_job {
    const char *path;
    const void *model;
    int32_t n_threads;
    bool use_gpu;
    // The most cells of a picture, for a model that scales them. 0 or less is the model's own.
    int32_t most_cells;
    bool non_causal;
    struct mtmd_context *projector;

    // Rows of RGB bytes or, with a height of 0, `width` samples.
    const void *data;
    uint32_t width, height;
    struct mtmd_input_chunks *chunks;

    const struct mtmd_input_chunk *chunk;
    const float *embeddings;

    size_t host_bytes, gpu_bytes;
};

// Sets `projector`, and `width` to that of an embedding.
void tl_media_load(void *job);
// Fills `chunks` with the tokens and the pieces of one picture or sound.
void tl_media_split(void *job);
// Sets `embeddings`, which last until the next call.
void tl_media_encode(void *job);
// Sets the bytes, and `most_cells` and `non_causal` to the model's own.
void tl_media_estimate(void *job);
