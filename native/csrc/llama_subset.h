// The parts of llama.h and ggml-backend.h that cannot throw or abort, in cffi's notation.
// Everything else goes through shim.h.

typedef int32_t llama_token;
typedef struct llama_memory_i *llama_memory_t;
typedef struct ggml_backend_device *ggml_backend_dev_t;
typedef struct ggml_backend_buffer_type *ggml_backend_buffer_type_t;
struct llama_model;
struct llama_vocab;
struct llama_context;
struct llama_sampler;
struct llama_batch_ext;

typedef struct { llama_token id; float logit; float p; } llama_token_data;
typedef struct { llama_token_data *data; size_t size; int64_t selected; bool sorted; } llama_token_data_array;
typedef struct { llama_token token; float bias; } llama_logit_bias;

enum llama_split_mode { LLAMA_SPLIT_MODE_NONE, LLAMA_SPLIT_MODE_LAYER, LLAMA_SPLIT_MODE_ROW, ... };
enum llama_flash_attn_type {
    LLAMA_FLASH_ATTN_TYPE_AUTO, LLAMA_FLASH_ATTN_TYPE_DISABLED, LLAMA_FLASH_ATTN_TYPE_ENABLED, ...
};
enum llama_load_mode {
    LLAMA_LOAD_MODE_AUTO, LLAMA_LOAD_MODE_NONE, LLAMA_LOAD_MODE_MMAP, LLAMA_LOAD_MODE_MLOCK,
    LLAMA_LOAD_MODE_MMAP_MLOCK, LLAMA_LOAD_MODE_DIRECT_IO, ...
};
enum llama_rope_scaling_type {
    LLAMA_ROPE_SCALING_TYPE_UNSPECIFIED, LLAMA_ROPE_SCALING_TYPE_NONE, LLAMA_ROPE_SCALING_TYPE_LINEAR,
    LLAMA_ROPE_SCALING_TYPE_YARN, ...
};
enum ggml_type {
    GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q5_1, GGML_TYPE_Q5_0, GGML_TYPE_Q4_1,
    GGML_TYPE_Q4_0, GGML_TYPE_COUNT, ...
};
enum llama_context_type { LLAMA_CONTEXT_TYPE_MTP, ... };
enum llama_vocab_type { LLAMA_VOCAB_TYPE_NONE, ... };
enum llama_token_type { LLAMA_TOKEN_TYPE_NORMAL, LLAMA_TOKEN_TYPE_CONTROL, ... };
enum ggml_log_level { GGML_LOG_LEVEL_INFO, GGML_LOG_LEVEL_WARN, GGML_LOG_LEVEL_ERROR, ... };
enum ggml_backend_dev_type {
    GGML_BACKEND_DEVICE_TYPE_CPU, GGML_BACKEND_DEVICE_TYPE_GPU, GGML_BACKEND_DEVICE_TYPE_IGPU, ...
};

struct llama_model_tensor_buft_override { const char *pattern; ggml_backend_buffer_type_t buft; };

struct llama_model_params {
    ggml_backend_dev_t *devices;
    const struct llama_model_tensor_buft_override *tensor_buft_overrides;
    enum llama_load_mode load_mode;
    int32_t n_gpu_layers;
    enum llama_split_mode split_mode;
    int32_t main_gpu;
    const float *tensor_split;
    bool vocab_only;
    bool load_mtp;
    bool no_host;
    ...;
};

struct llama_context_params {
    uint32_t n_ctx;
    uint32_t n_batch;
    uint32_t n_ubatch;
    uint32_t n_seq_max;
    uint32_t n_rs_seq;
    uint32_t n_outputs_max_per_seq;
    int32_t n_threads;
    int32_t n_threads_batch;
    enum llama_flash_attn_type flash_attn_type;
    enum llama_rope_scaling_type rope_scaling_type;
    float rope_freq_base;
    float rope_freq_scale;
    uint32_t yarn_orig_ctx;
    enum ggml_type type_k;
    enum ggml_type type_v;
    bool swa_full;
    bool kv_unified;
    enum llama_context_type ctx_type;
    struct llama_context *ctx_other;
    ...;
};

const char *llama_version(void);
const char *ggml_commit(void);
const char *llama_print_system_info(void);
size_t llama_max_devices(void);
size_t llama_max_tensor_buft_overrides(void);
struct llama_model_params llama_model_default_params(void);
struct llama_context_params llama_context_default_params(void);

size_t ggml_backend_dev_count(void);
ggml_backend_dev_t ggml_backend_dev_get(size_t index);
const char *ggml_backend_dev_name(ggml_backend_dev_t device);
const char *ggml_backend_dev_description(ggml_backend_dev_t device);
void ggml_backend_dev_memory(ggml_backend_dev_t device, size_t *free, size_t *total);
enum ggml_backend_dev_type ggml_backend_dev_type(ggml_backend_dev_t device);
ggml_backend_buffer_type_t ggml_backend_dev_buffer_type(ggml_backend_dev_t device);
ggml_backend_buffer_type_t ggml_backend_cpu_buffer_type(void);
const char *ggml_backend_buft_name(ggml_backend_buffer_type_t type);

const struct llama_vocab *llama_model_get_vocab(const struct llama_model *model);
int32_t llama_model_n_ctx_train(const struct llama_model *model);
int32_t llama_model_n_embd(const struct llama_model *model);
int32_t llama_model_n_embd_out(const struct llama_model *model);
int32_t llama_model_n_layer(const struct llama_model *model);
int32_t llama_model_n_layer_nextn(const struct llama_model *model);
const int32_t *llama_model_target_layer_ids(const struct llama_model *model);
uint32_t llama_model_target_layer_ids_n(const struct llama_model *model);
int32_t llama_model_n_swa(const struct llama_model *model);
bool llama_model_has_encoder(const struct llama_model *model);
bool llama_model_is_recurrent(const struct llama_model *model);
bool llama_model_is_hybrid(const struct llama_model *model);
bool llama_model_is_diffusion(const struct llama_model *model);
int32_t llama_model_meta_count(const struct llama_model *model);
int32_t llama_model_meta_key_by_index(const struct llama_model *model, int32_t i, char *buf, size_t size);
int32_t llama_model_meta_val_str_by_index(const struct llama_model *model, int32_t i, char *buf, size_t size);

enum llama_vocab_type llama_vocab_type(const struct llama_vocab *vocab);
int32_t llama_vocab_n_tokens(const struct llama_vocab *vocab);
llama_token llama_vocab_bos(const struct llama_vocab *vocab);
llama_token llama_vocab_eos(const struct llama_vocab *vocab);
bool llama_vocab_get_add_bos(const struct llama_vocab *vocab);
const llama_token *llama_vocab_get_suppress_tokens(const struct llama_vocab *vocab, int32_t *count);

uint32_t llama_n_ctx_seq(const struct llama_context *context);
uint32_t llama_n_batch(const struct llama_context *context);
uint32_t llama_n_seq_max(const struct llama_context *context);
uint32_t llama_n_rs_seq(const struct llama_context *context);
llama_memory_t llama_get_memory(const struct llama_context *context);
void llama_batch_ext_free(struct llama_batch_ext *batch);

struct llama_sampler *llama_sampler_init_dist(uint32_t seed);
struct llama_sampler *llama_sampler_init_top_k(int32_t k);
struct llama_sampler *llama_sampler_init_top_p(float p, size_t min_keep);
struct llama_sampler *llama_sampler_init_min_p(float p, size_t min_keep);
struct llama_sampler *llama_sampler_init_typical(float p, size_t min_keep);
struct llama_sampler *llama_sampler_init_temp_ext(float t, float delta, float exponent);
struct llama_sampler *llama_sampler_init_xtc(float p, float t, size_t min_keep, uint32_t seed);
struct llama_sampler *llama_sampler_init_top_n_sigma(float n);
struct llama_sampler *llama_sampler_init_mirostat(int32_t n_vocab, uint32_t seed, float tau, float eta, int32_t m);
struct llama_sampler *llama_sampler_init_mirostat_v2(uint32_t seed, float tau, float eta);
struct llama_sampler *llama_sampler_init_adaptive_p(float target, float decay, uint32_t seed);
struct llama_sampler *llama_sampler_init_logit_bias(int32_t n_vocab, int32_t count, const llama_logit_bias *biases);
struct llama_sampler *llama_sampler_init_infill(const struct llama_vocab *vocab);
void llama_sampler_free(struct llama_sampler *sampler);

// The quantizer can abort and cannot be interrupted, so quantize.py calls it in a process of its own.
enum llama_ftype {
    LLAMA_FTYPE_ALL_F32, LLAMA_FTYPE_MOSTLY_F16, LLAMA_FTYPE_MOSTLY_BF16, LLAMA_FTYPE_MOSTLY_MXFP4_MOE,
    LLAMA_FTYPE_MOSTLY_Q1_0, LLAMA_FTYPE_MOSTLY_Q2_0, LLAMA_FTYPE_MOSTLY_Q4_0, LLAMA_FTYPE_MOSTLY_Q4_1,
    LLAMA_FTYPE_MOSTLY_Q5_0, LLAMA_FTYPE_MOSTLY_Q5_1, LLAMA_FTYPE_MOSTLY_Q8_0, LLAMA_FTYPE_MOSTLY_Q2_K,
    LLAMA_FTYPE_MOSTLY_Q2_K_S, LLAMA_FTYPE_MOSTLY_Q3_K_S, LLAMA_FTYPE_MOSTLY_Q3_K_M, LLAMA_FTYPE_MOSTLY_Q3_K_L,
    LLAMA_FTYPE_MOSTLY_Q4_K_S, LLAMA_FTYPE_MOSTLY_Q4_K_M, LLAMA_FTYPE_MOSTLY_Q5_K_S, LLAMA_FTYPE_MOSTLY_Q5_K_M,
    LLAMA_FTYPE_MOSTLY_Q6_K, LLAMA_FTYPE_MOSTLY_IQ1_S, LLAMA_FTYPE_MOSTLY_IQ1_M, LLAMA_FTYPE_MOSTLY_IQ2_XXS,
    LLAMA_FTYPE_MOSTLY_IQ2_XS, LLAMA_FTYPE_MOSTLY_IQ2_S, LLAMA_FTYPE_MOSTLY_IQ2_M, LLAMA_FTYPE_MOSTLY_IQ3_XXS,
    LLAMA_FTYPE_MOSTLY_IQ3_XS, LLAMA_FTYPE_MOSTLY_IQ3_S, LLAMA_FTYPE_MOSTLY_IQ3_M, LLAMA_FTYPE_MOSTLY_IQ4_NL,
    LLAMA_FTYPE_MOSTLY_IQ4_XS, LLAMA_FTYPE_MOSTLY_TQ1_0, LLAMA_FTYPE_MOSTLY_TQ2_0, ...
};
enum llama_model_kv_override_type { LLAMA_KV_OVERRIDE_TYPE_INT, LLAMA_KV_OVERRIDE_TYPE_STR, ... };
struct llama_model_kv_override {
    enum llama_model_kv_override_type tag;
    char key[128];
    int64_t val_i64;
    char val_str[128];
    ...;
};
struct llama_model_tensor_override { const char *pattern; enum ggml_type type; };
struct llama_model_imatrix_data { const char *name; const float *data; size_t size; };
typedef struct {
    int32_t nthread;
    enum llama_ftype ftype;
    enum ggml_type output_tensor_type;
    enum ggml_type token_embedding_type;
    bool allow_requantize;
    bool quantize_output_tensor;
    bool pure;
    bool keep_split;
    bool dry_run;
    const struct llama_model_imatrix_data *imatrix;
    const struct llama_model_kv_override *kv_overrides;
    const struct llama_model_tensor_override *tt_overrides;
    size_t max_buf_size;
    ...;
} llama_model_quantize_params;

const char *ggml_type_name(enum ggml_type type);
int64_t ggml_blck_size(enum ggml_type type);
size_t ggml_type_size(enum ggml_type type);
bool ggml_is_quantized(enum ggml_type type);
bool ggml_quantize_requires_imatrix(enum ggml_type type);
void llama_log_set(void (*callback)(enum ggml_log_level, const char *, void *), void *data);
llama_model_quantize_params llama_model_quantize_default_params(void);
uint32_t llama_model_quantize(const char *source, const char *target, const llama_model_quantize_params *params);
