// What Python calls of mtmd.h. None of these can throw.
enum mtmd_input_chunk_type { MTMD_INPUT_CHUNK_TYPE_TEXT, ... };

void mtmd_free(struct mtmd_context *);
bool mtmd_support_vision(const struct mtmd_context *);
int mtmd_get_audio_sample_rate(const struct mtmd_context *);
bool mtmd_decode_use_mrope(const struct mtmd_context *);
bool mtmd_decode_use_non_causal(const struct mtmd_context *, const struct mtmd_input_chunk *);

struct mtmd_input_chunks *mtmd_input_chunks_init(void);
void mtmd_input_chunks_free(struct mtmd_input_chunks *);
size_t mtmd_input_chunks_size(const struct mtmd_input_chunks *);
const struct mtmd_input_chunk *mtmd_input_chunks_get(const struct mtmd_input_chunks *, size_t);
enum mtmd_input_chunk_type mtmd_input_chunk_get_type(const struct mtmd_input_chunk *);
const int32_t *mtmd_input_chunk_get_tokens_text(const struct mtmd_input_chunk *, size_t *);
size_t mtmd_input_chunk_get_n_tokens(const struct mtmd_input_chunk *);
int32_t mtmd_input_chunk_get_n_pos(const struct mtmd_input_chunk *);
const struct mtmd_image_tokens *mtmd_input_chunk_get_tokens_image(const struct mtmd_input_chunk *);

struct mtmd_decoder_pos { uint32_t t, x, y, z; };
struct mtmd_decoder_pos mtmd_image_tokens_get_decoder_pos(const struct mtmd_image_tokens *, int32_t, size_t);
