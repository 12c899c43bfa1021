/* A target feeds any bytes to one of our parsers, and aborts if the outcome is wrong. libFuzzer
 * runs the targets in `make fuzz`, and test_fuzz_corpus.c replays a small corpus through them. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "base/values.h"
#include "codec/codec.h"
#include "store/store.h"

/* Lists of byte strings. */
typedef struct {
    af_values sound;  /* what writers make */
    af_values faulty; /* what must be refused, such as each input that once did harm */
} fuzz_seeds;

typedef struct {
    const char *name;
    bool (*run)(af_bytes input); /* whether the parser took it */
    void (*seed)(fuzz_seeds *seeds);
} fuzz_target;

extern const fuzz_target FUZZ_BITSHUFFLE, FUZZ_BLOSC, FUZZ_BLOSC2, FUZZ_BLOSCLZ, FUZZ_GENE_LIST,
    FUZZ_HDF5_INDEX, FUZZ_JOURNAL, FUZZ_LZ4, FUZZ_LZF, FUZZ_MTX, FUZZ_PACKED, FUZZ_SCALEOFFSET,
    FUZZ_SHARD_INDEX, FUZZ_STRINGS, FUZZ_ZARR_METADATA, FUZZ_ZIP;
extern const fuzz_target *const FUZZ_TARGETS[]; /* ends with NULL */

/* Runs the target's `seed` in a scratch folder. */
fuzz_seeds fuzz_make_seeds(const fuzz_target *target);
void fuzz_free_seeds(fuzz_seeds *seeds);

#define fuzz_require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
#define fuzz_succeeds(call) fuzz_require((call) == ANNFEED_OK)
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* An input starts with the target's settings. This takes one, a little-endian number, or what is
 * left of it. */
size_t fuzz_take(af_bytes *input, size_t size);

#define FUZZ_BYTES(...)                                                                            \
    ((af_bytes){(const uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__})})
#define FUZZ_TEXT(literal) ((af_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
#define FUZZ_TWO(number) (uint8_t)(number), (uint8_t)((number) >> 8)
#define FUZZ_NO_SETTINGS FUZZ_TEXT("")

void fuzz_add(af_values *seeds, af_bytes settings, af_bytes body);
void fuzz_append(af_buffer *buffer, af_bytes bytes);

/* Gives the bytes a path, until the descriptor that it returns is closed. */
#define FUZZ_PATH_SIZE 32
int fuzz_open_as_file(af_bytes bytes, char path[FUZZ_PATH_SIZE]);

/* These take a path. */
af_buffer fuzz_read_file(const char *path);
void fuzz_add_file(af_values *seeds, af_bytes settings, const char *path);

/* store.c: a store over bytes, which it borrows. FUZZ_KEY, a key and a newline start an object;
 * the bytes before the first are that of the key "". */
#define FUZZ_KEY "\n@@"
af_store *fuzz_store(af_bytes objects);

/* The key "" of such a store, which the caller releases. */
af_object fuzz_object(af_bytes bytes);

/* Writes 100 rows with our own writer, in shards of four chunks of 16, as the array "s/X". */
void fuzz_write_array(annfeed_dtype dtype, af_codec_kind codec);

/* chunks.c: decodes a chunk whole and in spans up to `end`, with each set of kernels, and compares
 * the results. False if it is refused. */
bool fuzz_compare_decoders(af_codec_kind codec, af_bytes stored, annfeed_dtype dtype, size_t size,
                           int64_t end);

/* Appends the decoded chunk, unless it is refused. */
bool fuzz_decode(af_codec_kind codec, af_bytes stored, size_t size, af_buffer *decoded);

/* With our own encoder. */
af_buffer fuzz_encode(af_codec_kind codec, af_bytes items, annfeed_dtype dtype);

/* Small whole numbers, or ascending ones like column indices. */
af_buffer fuzz_numbers(annfeed_dtype dtype, size_t count, bool ascending);

/* Larger chunks only slow the search down. */
#define FUZZ_MAX_CHUNK_BYTES (256 * AF_KIB)

#endif
