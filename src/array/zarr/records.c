/* The structured types of Zarr v2, in which anndata before 0.7 kept obs, var and obsm. A type is a
 * list of fields that lie back to back, each a name, a type and perhaps a shape. */
#include "array/zarr/zarr_array.h"

static json_object *part_of(json_object *list, size_t position)
{
    return position < af_json_length(list) ? json_object_array_get_idx(list, position) : NULL;
}

static json_object *fields_of(json_object *document)
{
    return af_json_member(document, "dtype");
}

bool af_zarr_has_fields(json_object *document)
{
    return af_json_length(fields_of(document)) > 0;
}

annfeed_status af_zarr_list_fields(json_object *document, af_names *names, annfeed_error *error)
{
    json_object *fields = fields_of(document);
    for (size_t i = 0; i < af_json_length(fields); i++)
        AF_TRY(af_names_add(names, af_json_text(part_of(part_of(fields, i), 0)), error));
    return ANNFEED_OK;
}

int64_t af_zarr_find_field(json_object *document, const char *name)
{
    json_object *fields = fields_of(document);
    for (size_t i = 0; i < af_json_length(fields); i++) {
        if (strcmp(af_json_text(part_of(part_of(fields, i), 0)), name) == 0)
            return (int64_t)i;
    }
    return -1;
}

/* Gives the array the field's type and axes, and adds the field's size to `record_size`. */
static annfeed_status read_field(af_zarr_array *array, json_object *field, size_t *record_size,
                                 annfeed_error *error)
{
    AF_TRY(af_zarr_type_v2(array, part_of(field, 1), error));
    size_t size = array->base.stored_item_size;
    json_object *stated = part_of(field, 2);
    size_t ndim = af_json_length(stated);
    int64_t shape[ANNFEED_MAX_DIMS] = {0};
    if (size == 0 || ndim >= ANNFEED_MAX_DIMS)
        return af_zarr_fail_unsupported(error, "field", af_json_show(field),
                                        "with a current anndata");
    bool is_valid = !stated || af_json_counts(stated, (int)ndim, shape);
    for (size_t axis = 0; axis < ndim && is_valid; axis++) {
        is_valid = af_array_add_field_axis(&array->base, shape[axis]) &&
                   af_multiply_fits(size, shape[axis], &size);
        array->chunks_per_object[axis + 1] = 1;
    }
    if (!is_valid || !af_add_fits(*record_size, size, record_size))
        return af_zarr_fail_invalid(error, "field", field);
    return ANNFEED_OK;
}

annfeed_status af_zarr_choose_field(af_zarr_array *array, json_object *document, int64_t field,
                                    annfeed_error *error)
{
    /* The fill value is a record's bytes in Base64, where zeros are the letter A. */
    const char *fill = af_json_text(af_json_member(document, "fill_value"));
    if (array->rank != 1 || fill[strspn(fill, "A=")] != '\0')
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "records are supported only in one dimension and with zeros for their fill "
                       "value; write the data again with a current anndata");
    json_object *fields = fields_of(document);
    size_t record_size = 0;
    for (size_t i = 0; i < af_json_length(fields); i++) {
        bool is_chosen = (int64_t)i == field;
        af_zarr_array other = {.base.ndim = 1};
        if (is_chosen)
            array->base.field_offset = record_size;
        AF_TRY(read_field(is_chosen ? array : &other, part_of(fields, i), &record_size, error));
    }
    array->base.stored_item_size = record_size;
    return ANNFEED_OK;
}
