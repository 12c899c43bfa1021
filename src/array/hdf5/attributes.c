#include "array/hdf5/library.h"
#include "array/json.h"

static const char REFERENCES_TAG[] = "annfeed heap references";

typedef struct {
    af_hdf5_session *session;
    hid_t id;
    hid_t type;
    int64_t count;
    af_buffer items;
    json_object *values; /* a JSON array */
} attribute;

typedef struct {
    af_hdf5_session *session;
    json_object *attributes;
    annfeed_status status;
    annfeed_error *error;
} conversion;

static annfeed_status read_items(attribute *source, hid_t type, annfeed_error *error)
{
    size_t size = H5Tget_size(type);
    AF_TRY(af_buffer_resize_items(&source->items, source->count, size, error));
    if (H5Aread(source->id, type, source->items.data) < 0)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "HDF5 cannot read it");
    return ANNFEED_OK;
}

/* A conversion that leaves the bytes as they are, and offers itself for our own type only. */
static herr_t keep_bytes(hid_t from, hid_t to, H5T_cdata_t *state, size_t count, size_t stride,
                         size_t background_stride, void *items, void *background, hid_t transfer)
{
    (void)count, (void)stride, (void)background_stride, (void)items, (void)background;
    (void)transfer;
    if (state->command != H5T_CONV_INIT)
        return 0;
    state->need_bkg = H5T_BKG_NO;
    char *tag = H5Tget_tag(to);
    bool ours = tag && strcmp(tag, REFERENCES_TAG) == 0 && H5Tget_size(from) == H5Tget_size(to);
    H5free_memory(tag);
    return ours ? 0 : -1;
}

/* libhdf5 hangs or overruns its buffers on a damaged heap, so it hands us the references alone. */
static annfeed_status read_heap_references(attribute *source, size_t size, annfeed_error *error)
{
    hid_t opaque = af_hdf5_hold(source->session, H5Tcreate(H5T_OPAQUE, size));
    H5Tset_tag(opaque, REFERENCES_TAG);
    H5Tregister(H5T_PERS_SOFT, REFERENCES_TAG, source->type, opaque, keep_bytes);
    annfeed_status status = read_items(source, opaque, error);
    H5Tunregister(H5T_PERS_SOFT, NULL, H5I_INVALID_HID, H5I_INVALID_HID, keep_bytes);
    return status;
}

static annfeed_status convert_strings(attribute *source, const af_hdf5_item *item,
                                      annfeed_error *error)
{
    annfeed_status status;
    af_values strings = AF_STRINGS;
    AF_CHECK(item->in_heap ? read_heap_references(source, item->size, error)
                           : read_items(source, source->type, error));
    AF_CHECK(af_hdf5_strings(source->session->file, item, source->items.data, item->size,
                             source->count, NULL, &strings, error));
    annfeed_values view = af_values_view(&strings);
    for (int64_t i = 0; i < view.length; i++) {
        af_bytes text = af_item(&view, i);
        int size = (int)af_min_size(text.size, INT32_MAX);
        AF_CHECK(af_json_push(source->values,
                              json_object_new_string_len((const char *)text.data, size), error));
    }
done:
    af_values_free(&strings);
    return status;
}

static json_object *number_at(const void *items, char kind, int64_t index)
{
    if (kind == 'f')
        return json_object_new_double(((const double *)items)[index]);
    if (kind == 'u')
        return json_object_new_uint64(((const uint64_t *)items)[index]);
    int64_t value = ((const int64_t *)items)[index];
    return kind == 'b' ? json_object_new_boolean(value != 0) : json_object_new_int64(value);
}

static annfeed_status convert_numbers(attribute *source, char kind, annfeed_error *error)
{
    hid_t whole = kind == 'u' ? H5T_NATIVE_UINT64 : H5T_NATIVE_INT64;
    if (H5Tget_class(source->type) == H5T_BITFIELD)
        whole = H5T_NATIVE_B64;
    AF_TRY(read_items(source, kind == 'f' ? H5T_NATIVE_DOUBLE : whole, error));
    for (int64_t i = 0; i < source->count; i++)
        AF_TRY(af_json_push(source->values, number_at(source->items.data, kind, i), error));
    return ANNFEED_OK;
}

/* Stops at a reference whose target has no path. */
static annfeed_status convert_references(attribute *source, annfeed_error *error)
{
    /* Its path would be looked up in the file that has the link. */
    if (source->session->file->is_linked)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it refers to another element, which annfeed cannot follow in a linked "
                       "file; " AF_HDF5_WRITE_WHOLE);
    AF_TRY(read_items(source, H5T_STD_REF_OBJ, error));
    const hobj_ref_t *references = (const hobj_ref_t *)source->items.data;
    for (int64_t i = 0; i < source->count && references[i] != 0; i++) {
        char path[AF_MAX_KEY];
        ssize_t length =
            H5Rget_name(source->session->id, H5R_OBJECT, &references[i], path, sizeof path);
        if (length <= 0 || (size_t)length >= sizeof path)
            break;
        AF_TRY(af_json_push(source->values, json_object_new_string(path), error));
    }
    return ANNFEED_OK;
}

/* Adds nothing for a type without a JSON form. */
static annfeed_status convert_values(attribute *source, annfeed_error *error)
{
    af_hdf5_item item;
    if (source->count == 0)
        return ANNFEED_OK;
    if (H5Tequal(source->type, H5T_STD_REF_OBJ) > 0)
        return convert_references(source, error);
    if (!af_hdf5_describe_type(source->session, source->type, &item) ||
        af_dtype_kind(item.dtype) == 'c')
        return ANNFEED_OK;
    if (item.dtype == ANNFEED_STRING)
        return convert_strings(source, &item, error);
    return convert_numbers(source, af_dtype_kind(item.dtype), error);
}

static annfeed_status add_attribute(af_hdf5_session *session, hid_t object, const char *name,
                                    json_object *attributes, annfeed_error *error)
{
    annfeed_status status;
    attribute source = {.session = session};
    source.id = af_hdf5_hold(session, H5Aopen(object, name, H5P_DEFAULT));
    source.type = af_hdf5_hold(session, H5Aget_type(source.id));
    hid_t space = af_hdf5_hold(session, H5Aget_space(source.id));
    int ndim = H5Sget_simple_extent_ndims(space);
    source.count = H5Sget_simple_extent_npoints(space);
    if (source.count < 0 || ndim > 1)
        return ANNFEED_OK;
    if ((uint64_t)source.count > session->file->object.size)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "it is larger than the file");
    AF_CHECK(AF_KEEP(source.values, json_object_new_array(), error));
    AF_CHECK(convert_values(&source, error));
    if (json_object_array_length(source.values) == (size_t)source.count) {
        bool scalar = ndim == 0 && source.count == 1;
        json_object *value = scalar ? json_object_array_get_idx(source.values, 0) : source.values;
        status = af_json_set(attributes, name, json_object_get(value), error);
    }
done:
    json_object_put(source.values);
    af_buffer_free(&source.items);
    return status;
}

static herr_t visit_attribute(hid_t object, const char *name, const H5A_info_t *facts,
                              void *context)
{
    (void)facts;
    conversion *job = context;
    job->status =
        af_in_context(add_attribute(job->session, object, name, job->attributes, job->error),
                      job->error, "attribute '%s'", name);
    return job->status != ANNFEED_OK;
}

annfeed_status af_hdf5_attributes(af_hdf5_session *session, hid_t object, const af_names *names,
                                  json_object **attributes, annfeed_error *error)
{
    AF_TRY(AF_KEEP(*attributes, json_object_new_object(), error));
    conversion job = {.session = session, .attributes = *attributes, .error = error};
    /* libhdf5's own iteration crashes on an attribute that it cannot decode. */
    if (names->count == 0)
        H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, NULL, visit_attribute, &job);
    for (size_t i = 0; i < names->count && job.status == ANNFEED_OK; i++)
        visit_attribute(object, names->items[i], NULL, &job);
    return job.status;
}
