#include "array/zarr/stamp.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"

#define COPY_AGAIN                                                                                 \
    "as after a copy over another version; copy the collection again, to a new folder"

static json_object *ours(json_object *attributes, const char *name)
{
    return af_json_member(af_json_member(attributes, "annfeed"), name);
}

json_object *af_stamp_of(json_object *attributes)
{
    return ours(attributes, "stamp");
}

static uint64_t number_of(json_object *stamp)
{
    return strtoull(af_json_text(stamp), NULL, 16);
}

annfeed_status af_recorded_stamps_read(json_object *root_attributes, json_object **recorded,
                                       annfeed_error *error)
{
    AF_TRY(AF_KEEP(*recorded, json_object_new_object(), error));
    json_object *own = af_stamp_of(root_attributes);
    if (own && af_json_says(root_attributes, "encoding-type", "anndata"))
        return af_json_set(*recorded, "", json_object_new_uint64(number_of(own)), error);
    json_object *names = ours(root_attributes, "datasets");
    json_object *stamps = ours(root_attributes, "stamps");
    for (size_t i = 0; i < af_json_length(names); i++) {
        json_object *stamp =
            i < af_json_length(stamps) ? json_object_array_get_idx(stamps, i) : NULL;
        AF_TRY(af_json_set(*recorded, af_json_text_at(names, i),
                           json_object_new_uint64(number_of(stamp)), error));
    }
    return ANNFEED_OK;
}

/* The path within its dataset, whose stamp is then set; NULL if the root does not know. */
static const char *find_dataset(json_object *recorded, const char *path, uint64_t *stamp)
{
    char name[AF_MAX_KEY];
    size_t size = af_json_member(recorded, "") ? 0 : strcspn(path, "/");
    (void)snprintf(name, sizeof name, "%.*s", (int)size, path);
    json_object *found = af_json_member(recorded, name);
    if (!found)
        return NULL;
    *stamp = json_object_get_uint64(found);
    return path + size + (path[size] == '/');
}

static annfeed_status fail_foreign(const char *what, const char *name, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "%s%s is from another dataset or collection, " COPY_AGAIN, what, name);
}

annfeed_status af_stamp_check_group(json_object *recorded, const char *path,
                                    json_object *attributes, annfeed_error *error)
{
    uint64_t expected;
    json_object *own = af_stamp_of(attributes);
    return own && find_dataset(recorded, path, &expected) && number_of(own) != expected
               ? fail_foreign("it", "", error)
               : ANNFEED_OK;
}

static uint32_t add_text(uint32_t checksum, const char *text)
{
    return af_crc32c(checksum, af_text_bytes(text));
}

/* Of what the metadata means, since zarr writes it in its own way when an attribute is added. The
 * length is left out, and a width beyond one chunk, since zarr resizes by changing only those. */
static uint32_t form_of(const af_zarr_array *array)
{
    static const uint8_t zero[AF_MAX_ITEM_SIZE];
    const af_array *base = &array->base;
    uint32_t checksum = add_text(0, annfeed_dtype_name(base->dtype));
    for (int axis = 0; axis < base->ndim; axis++) {
        char sizes[2 * sizeof " 9223372036854775807"];
        (void)snprintf(sizes, sizeof sizes, " %" PRId64 "x%" PRId64, array->chunks_per_object[axis],
                       base->chunk_shape[axis]);
        checksum = add_text(checksum, sizes);
        if (axis > 0 && base->shape[axis] < base->chunk_shape[axis])
            checksum = add_text(checksum, " narrowed");
    }
    for (int i = 0; i < base->codecs.count; i++)
        checksum = add_text(add_text(checksum, " "), af_codec_name(base->codecs.steps[i].kind));
    bool is_plain = !base->big_endian && !base->transposed && array->text_form == AF_TEXT_UTF8 &&
                    memcmp(base->fill, zero, sizeof zero) == 0 &&
                    !(base->fill_string && *base->fill_string);
    return is_plain ? checksum : ~checksum;
}

annfeed_status af_stamp_set_for_array(json_object *recorded, json_object *attributes,
                                      af_zarr_array *array, annfeed_error *error)
{
    if (!array->all_chunks_stored)
        return ANNFEED_OK;
    json_object *own = af_stamp_of(attributes);
    array->stamp.dataset = number_of(own);
    const char *path = find_dataset(recorded, array->path, &array->stamp.dataset);
    array->stamp.path = add_text(0, path ? path : af_json_text(ours(attributes, "path")));
    array->stamp.form = form_of(array);
    array->stamp.differs_in_document = number_of(own) != array->stamp.dataset;
    /* Otherwise the shards decide, since a tool may copy one array's attributes to a new one. */
    return !own && array->stamp.dataset != 0 ? fail_foreign("it", "", error) : ANNFEED_OK;
}

af_shard_stamp af_stamp_for_shard(const af_zarr_array *array, const char *key)
{
    const char *own = key + strlen(array->path) + (*array->path != '\0');
    af_shard_stamp stamp = {array->stamp.dataset, add_text(add_text(array->stamp.path, "/"), own),
                            .form = array->stamp.form};
    memcpy(stamp.mark, AF_STAMP_MARK, sizeof stamp.mark);
    return stamp;
}

annfeed_status af_stamp_check_shard(const af_zarr_array *array, const char *key,
                                    af_shard_stamp found, bool *is_rewritten, annfeed_error *error)
{
    af_shard_stamp expected = af_stamp_for_shard(array, key);
    if (memcmp(found.mark, expected.mark, sizeof found.mark) != 0) {
        if (expected.dataset != 0 && found.dataset == expected.dataset)
            return af_fail(error, ANNFEED_ERROR_CORRUPT, "the shard %s has a broken stamp", key);
        *is_rewritten = expected.dataset != 0;
        return ANNFEED_OK;
    }
    if (found.dataset != expected.dataset)
        return fail_foreign("the shard ", key, error);
    if (array->stamp.differs_in_document)
        return fail_foreign("its zarr.json", "", error);
    if (found.key != expected.key)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "the shard %s was written for another place in its dataset (if the array "
                       "was moved or copied on purpose, remove its attribute \"annfeed\")",
                       key);
    if (found.form != expected.form)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "the type, width, chunks, codecs or fill value in its zarr.json are not "
                       "those that the shard %s was written with (if they were changed on "
                       "purpose, remove the array's attribute \"annfeed\")",
                       key);
    return ANNFEED_OK;
}
