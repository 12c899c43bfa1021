/* What a dataset holds: its type and its fill value. */
#include "array/hdf5/backend/backend.h"

static annfeed_status fail_type(hid_t type, annfeed_error *error)
{
    static const char *const KINDS[H5T_NCLASSES] = {
        [H5T_INTEGER] = "integers of an unusual width",
        [H5T_FLOAT] = "floats other than IEEE float16, float32 or float64",
        [H5T_COMPOUND] = "records",
        [H5T_REFERENCE] = "references",
        [H5T_VLEN] = "lists of varying length",
        [H5T_ARRAY] = "an array in each item",
    };
    H5T_class_t kind = H5Tget_class(type);
    bool named = kind >= 0 && kind < H5T_NCLASSES && KINDS[kind];
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "it holds %s, which annfeed cannot read; write it again as plain numbers or "
                   "strings, with a current anndata",
                   named ? KINDS[kind] : "an unusual HDF5 type");
}

static annfeed_status fail_field(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "the field lies outside its record");
}

static void set_fill_number(af_hdf5_dataset *dataset, const uint8_t *stored)
{
    const af_hdf5_item *item = &dataset->item;
    size_t part = af_dtype_kind(item->dtype) == 'c' ? item->size / 2 : item->size;
    size_t mirror = item->big_endian ? part - 1 : 0;
    for (size_t i = 0; i < item->size; i++)
        dataset->array.fill[i] = stored[i ^ mirror];
}

static annfeed_status set_fill_string(af_hdf5_dataset *dataset, const uint8_t *value,
                                      annfeed_error *error)
{
    char *copy;
    if (dataset->item.in_heap) {
        char *text;
        memcpy((void *)&text, value, sizeof text);
        copy = af_copy_string(text ? text : "");
        H5free_memory(text);
    } else {
        af_bytes text = af_hdf5_trim(&dataset->item, value);
        copy = strndup((const char *)text.data, text.size);
    }
    return AF_KEEP(dataset->array.fill_string, copy, error);
}

/* A record type with just that field, for which the library leaves out the others. */
static hid_t only_field(af_hdf5_session *session, hid_t record, unsigned field, hid_t type)
{
    hid_t only = af_hdf5_hold(session, H5Tcreate(H5T_COMPOUND, H5Tget_size(type)));
    char *name = H5Tget_member_name(record, field);
    H5Tinsert(only, name, 0, type);
    H5free_memory(name);
    return only;
}

/* What no mapping covers is filled when it is read, whatever the time of filling. */
static bool has_fill_value(hid_t creation)
{
    H5D_fill_value_t origin;
    H5D_fill_time_t time;
    return H5Pfill_value_defined(creation, &origin) >= 0 && origin == H5D_FILL_VALUE_USER_DEFINED &&
           H5Pget_fill_time(creation, &time) >= 0 &&
           (time != H5D_FILL_TIME_NEVER || H5Pget_layout(creation) == H5D_VIRTUAL);
}

static annfeed_status read_fill_value(hid_t creation, hid_t type, af_hdf5_dataset *dataset,
                                      annfeed_error *error)
{
    uint8_t *value;
    AF_TRY(AF_NEW(value, af_max_size(H5Tget_size(type), dataset->item.size), error));
    H5Pget_fill_value(creation, type, value);
    annfeed_status status = ANNFEED_OK;
    if (dataset->item.dtype == ANNFEED_STRING)
        status = set_fill_string(dataset, value, error);
    else
        set_fill_number(dataset, value);
    free(value);
    return status;
}

/* Before 0.7, anndata kept obsm as records, with a row of each matrix in a field. */
static annfeed_status add_field_axes(hid_t type, hid_t creation, af_hdf5_dataset *dataset,
                                     annfeed_error *error)
{
    af_array *array = &dataset->array;
    hsize_t shape[H5S_MAX_RANK];
    int ndim = H5Tget_array_dims2(type, shape);
    size_t room = (array->stored_item_size - array->field_offset) / dataset->item.size;
    for (int axis = 0; axis < ndim; axis++) {
        if (shape[axis] > room)
            return fail_field(error);
        if (has_fill_value(creation) || !af_array_add_field_axis(array, (int64_t)shape[axis]))
            return fail_type(type, error);
        room /= shape[axis];
    }
    return ANNFEED_OK;
}

annfeed_status af_hdf5_describe_dataset(af_hdf5_session *session, hid_t id, int field,
                                        af_hdf5_dataset *dataset, annfeed_error *error)
{
    af_array *array = &dataset->array;
    hid_t whole = af_hdf5_hold(session, H5Dget_type(id));
    hid_t type = whole;
    if (field >= 0) {
        type = af_hdf5_hold(session, H5Tget_member_type(whole, (unsigned)field));
        array->field_offset =
            af_hdf5_stored_offset(session, whole, H5Tget_member_offset(whole, (unsigned)field));
    }
    bool has_axes = field >= 0 && H5Tget_class(type) == H5T_ARRAY;
    hid_t item_type = has_axes ? af_hdf5_hold(session, H5Tget_super(type)) : type;
    if (!af_hdf5_describe_type(session, item_type, &dataset->item))
        return fail_type(item_type, error);
    array->dtype = dataset->item.dtype;
    array->has_references = dataset->item.in_heap;
    array->big_endian = dataset->item.big_endian;
    array->stored_item_size = af_hdf5_stored_size(session, whole);
    if (array->field_offset > array->stored_item_size ||
        dataset->item.size > array->stored_item_size - array->field_offset)
        return fail_field(error);

    hid_t creation = af_hdf5_hold(session, H5Dget_create_plist(id));
    AF_TRY(af_hdf5_describe_storage(session, id, creation, dataset, error));
    if (field >= 0 && dataset->storage == AF_HDF5_VIRTUAL)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "it is a virtual dataset of records, which annfeed cannot "
                       "follow; " AF_HDF5_WRITE_WHOLE);
    if (has_axes)
        return add_field_axes(type, creation, dataset, error);
    /* af_array_prepare refuses such an item, so no room is made for one. */
    if (!has_fill_value(creation) || array->stored_item_size > AF_MAX_STORED_ITEM_BYTES)
        return ANNFEED_OK;
    if (field >= 0)
        type = only_field(session, whole, (unsigned)field, type);
    return read_fill_value(creation, type, dataset, error);
}
