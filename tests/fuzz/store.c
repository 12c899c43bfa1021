/* Stores for the targets: one over bytes, and an array on disk to take seeds from. */
#include "array/zarr/writer.h"
#include "codec/step/step.h"
#include "fuzz/fuzz.h"

enum {
    MAX_OBJECTS = 32,
    ROWS = 100,
};

typedef struct {
    af_store base;
    size_t count;
    af_bytes keys[MAX_OBJECTS];
    af_bytes contents[MAX_OBJECTS];
} byte_store;

/* An object's version is its number. */
static annfeed_status find(af_object *object, annfeed_error *error)
{
    (void)error;
    const byte_store *store = (const byte_store *)object->store;
    af_bytes key = af_text_bytes(object->key);
    for (size_t i = 0; i < store->count && !object->exists; i++) {
        if (store->keys[i].size == key.size && af_compare_bytes(store->keys[i], key) == 0) {
            object->exists = true;
            object->size = store->contents[i].size;
            object->version = i;
        }
    }
    return ANNFEED_OK;
}

static annfeed_status read_range(const af_object *object, uint64_t offset, size_t size,
                                 void *target, bool *was_slow, annfeed_error *error)
{
    (void)was_slow, (void)error;
    af_bytes contents = ((const byte_store *)object->store)->contents[object->version];
    fuzz_require(offset <= contents.size && size <= contents.size - offset);
    memcpy(target, contents.data + offset, size);
    return ANNFEED_OK;
}

static annfeed_status list(af_store *base, const char *prefix, af_names *children,
                           annfeed_error *error)
{
    const byte_store *store = (const byte_store *)base;
    size_t length = strlen(prefix);
    for (size_t i = 0; i < store->count; i++) {
        char key[AF_MAX_KEY] = "";
        memcpy(key, store->keys[i].data, af_min_size(store->keys[i].size, sizeof key - 1));
        if (!af_starts_with(key, prefix) || (length > 0 && key[length] != '/'))
            continue;
        char *name = key + length + (length > 0);
        name[strcspn(name, "/")] = '\0';
        if (*name)
            AF_TRY(af_names_include(children, name, error));
    }
    return ANNFEED_OK;
}

static void destroy(af_store *store)
{
    free(store);
}

/* Takes the separator too, and leaves it out of the result. */
static af_bytes take_until(af_bytes *rest, const char *separator)
{
    const uint8_t *end = memmem(rest->data, rest->size, separator, strlen(separator));
    af_bytes part = af_take(rest, end ? (size_t)(end - rest->data) : rest->size);
    af_take(rest, end ? strlen(separator) : 0);
    return part;
}

af_store *fuzz_store(af_bytes objects)
{
    static const af_store_table table = {
        .find = find, .read = read_range, .list = list, .destroy = destroy};
    byte_store *store;
    fuzz_succeeds(AF_NEW(store, 1, NULL));
    store->base.table = &table;
    for (; store->count < MAX_OBJECTS && (store->count == 0 || objects.size > 0); store->count++) {
        store->keys[store->count] = store->count ? take_until(&objects, "\n") : FUZZ_TEXT("");
        store->contents[store->count] = take_until(&objects, FUZZ_KEY);
    }
    return &store->base;
}

af_object fuzz_object(af_bytes bytes)
{
    af_object object;
    fuzz_succeeds(af_store_find(fuzz_store(bytes), "", &object, NULL));
    return object;
}

void fuzz_write_array(annfeed_dtype dtype, af_codec_kind codec)
{
    af_values items = {.dtype = dtype};
    if (dtype != ANNFEED_STRING)
        items = (af_values){dtype, ROWS, fuzz_numbers(dtype, ROWS, false), {0}};
    while (items.length < ROWS)
        fuzz_succeeds(af_values_append(&items, af_text_bytes(&"cell"[items.length % 5]), NULL));
    annfeed_values view = af_values_view(&items);
    af_array_format format = {dtype, 1, .chunk_rows = 16, .shard_chunks = 4,
                              .encoding = {{AF_BLOSC_LZ4, AF_CRC32C}, 2}};
    format.encoding.steps[0].kind = codec;
    af_encoder *encoder;
    af_array_writer *writer;
    fuzz_succeeds(af_encoder_create(&encoder, NULL));
    fuzz_succeeds(af_zarr_write_group(".", "s", NULL, NULL));
    fuzz_succeeds(af_array_writer_open("s", "X", &format, &writer, NULL));
    fuzz_succeeds(af_array_writer_put(writer, encoder, 0, &view, NULL));
    fuzz_succeeds(af_array_writer_finish(writer, encoder, ROWS, NULL, NULL));
    af_array_writer_free(writer);
    af_encoder_free(encoder);
    af_values_free(&items);
}
