/* A chunked N-d array, whatever holds it. A backend describes the array and says where each chunk
 * lies; reading and decoding are shared (reader.h). Immutable once open, and used by many threads.
 */
#ifndef AF_ARRAY_ARRAY_H
#define AF_ARRAY_ARRAY_H

#include <inttypes.h>

#include "array/segment_index.h"
#include "base/cache.h"
#include "base/dtype.h"
#include "base/values.h"
#include "codec/codec.h"
#include "store/store.h"

#define AF_MAX_STORED_ITEM_BYTES (64 * AF_MIB) /* of a record, or a string of fixed length */

typedef struct af_array af_array;

typedef enum {
    AF_CHUNK_ABSENT,    /* all fill value */
    AF_CHUNK_STORED,    /* a range of an object */
    AF_CHUNK_IN_MEMORY, /* decoded, at `memory` */
    AF_CHUNK_FETCHED,   /* only the backend's `fetch` can get it */
} af_chunk_kind;

typedef struct {
    af_chunk_kind kind;
    uint64_t offset;
    uint64_t size;
    uint32_t skipped_codecs;
    const void *memory;
    af_object object;
    /* While `same_array` is set, the backend may keep an entry of the cache for the next chunk. */
    bool same_array;
    af_cache_entry *kept;
    uint64_t kept_key;
} af_chunk_place;

/* Chunks are numbered in C order over the grid. Messages need not name the array or the chunk. */
typedef struct {
    annfeed_status (*locate)(const af_array *array, int64_t chunk, af_read_tally *tally,
                             af_chunk_place *place, annfeed_error *error);

    /* Puts the chunk's stored bytes in `stored`. It may set place->skipped_codecs, or change
     * place->kind to AF_CHUNK_ABSENT. */
    annfeed_status (*fetch)(const af_array *array, int64_t chunk, af_chunk_place *place,
                            af_buffer *stored, annfeed_error *error);

    /* String arrays: appends the first `count` strings of a decoded chunk. With fixed-size items
     * the chunk holds at least that many. */
    annfeed_status (*parse_strings)(const af_array *array, af_bytes decoded, int64_t count,
                                    af_read_tally *tally, af_values *strings, annfeed_error *error);

    /* Frees the backend's own parts and the struct. */
    void (*destroy)(af_array *array);
} af_array_backend;

/* The first member of each backend's struct. */
struct af_array {
    const af_array_backend *backend;
    char *label; /* "file: element", for messages; owned */
    annfeed_dtype dtype;
    int ndim; /* a scalar is given as one dimension of length 1 */
    int64_t shape[ANNFEED_MAX_DIMS];
    int64_t chunk_shape[ANNFEED_MAX_DIMS];
    af_codec_chain codecs;
    uint8_t fill[AF_MAX_ITEM_SIZE]; /* native byte order */
    char *fill_string;              /* owned; NULL means "" */

    /* How a decoded chunk differs from native numbers in C order. */
    size_t stored_item_size; /* the whole record for a field; 0 for variable-length strings */
    size_t field_offset;     /* of the number within its record */
    int field_axes;          /* so many of the last axes lie within a record */
    int64_t unit_seconds;    /* of times in minutes, hours, days or weeks; else 0 */
    bool big_endian;
    bool transposed; /* then stored axis i is the array's axis_order[i] */
    int axis_order[ANNFEED_MAX_DIMS];
    bool trimmed; /* the last chunk on axis 0 stops at the array's end, instead of being padded */

    bool is_virtual;     /* `fetch` puts each chunk together from other arrays */
    bool is_remote;      /* as its store is */
    bool has_references; /* each item gives a string's length, and where in a heap its text lies */

    /* Set by af_array_prepare. */
    int64_t grid[ANNFEED_MAX_DIMS];
    int64_t chunk_items;
    int64_t row_items;             /* the product of all axes but the first */
    int64_t record_items;          /* that of the field's axes */
    af_cache_owner decoded_chunks; /* see gather.h */
    af_cache_owner shared_chunks;  /* see shared_chunk.h */
    af_cache_owner kept_chunks;
    af_segment_index segment_index;
};

/* For a field that holds an array in each record. False if there is no room for the axis. */
bool af_array_add_field_axis(af_array *array, int64_t length);

/* The last step of opening: checks the description against the limits, so that no product of
 * sizes can overflow later, and derives the rest. The message names the array. */
AF_MUST_USE annfeed_status af_array_prepare(af_array *array, annfeed_error *error);

/* Safe on a half-built array whose backend is set, and on NULL. */
void af_array_free(af_array *array);

/* Numbers in C order, not copied. With `owned` the array frees them, also if this call fails.
 * Without items, all of it is the fill value. */
AF_MUST_USE annfeed_status af_array_wrap(const char *label, annfeed_dtype dtype, int ndim,
                                         const int64_t *shape, void *items, bool owned,
                                         af_array **array, annfeed_error *error);

/* Whether a decoded chunk is native numbers in C order. */
static inline bool af_array_is_native(const af_array *array)
{
    return array->dtype != ANNFEED_STRING && !array->big_endian && !array->transposed &&
           array->stored_item_size == annfeed_dtype_size(array->dtype);
}

/* Whether a stored chunk is, so that any part of it can be read alone. */
static inline bool af_array_is_raw(const af_array *array)
{
    return array->codecs.count == 0 && !array->is_virtual && af_array_is_native(array);
}

/* What whole rows of a chunk take once it is decoded. */
static inline size_t af_array_stored_bytes(const af_array *array, int64_t items)
{
    return (size_t)(items / array->record_items) * array->stored_item_size;
}

static inline af_bytes af_array_fill(const af_array *array)
{
    if (array->dtype == ANNFEED_STRING)
        return af_text_bytes(array->fill_string ? array->fill_string : "");
    return (af_bytes){array->fill, annfeed_dtype_size(array->dtype)};
}

/* A band is the chunks that share the same rows. */
static inline int64_t af_array_tiles_per_band(const af_array *array)
{
    int64_t tiles = 1;
    for (int axis = 1; axis < array->ndim; axis++)
        tiles *= array->grid[axis];
    return tiles;
}

/* "chunks of 64 x 2000, blosc + crc32c". */
void af_array_describe_storage(const af_array *array, char *text, size_t size);

/* Passes `call`'s status on, with the array and the chunk named before its message. */
#define af_in_chunk(call, array, chunk, error)                                                     \
    af_in_context((call), (error), "%s: chunk %" PRId64, (array)->label, (chunk))

#endif
