/* Reads a virtual dataset's mappings, and opens their sources. */
#include <inttypes.h>
#include <limits.h>

#include "array/hdf5/linked/named.h"
#include "array/hdf5/linked/virtual.h"
#include "base/dictionary.h"

enum {
    MAX_DEPTH = 8,
    MAX_BAND_BYTES = 64 * AF_MIB,
};

static annfeed_status fail_count(annfeed_error *error)
{
    return af_fail(
        error, ANNFEED_ERROR_FORMAT,
        "it has more than %d mappings, counting those of its sources; " AF_HDF5_WRITE_WHOLE,
        AF_HDF5_MAX_MAPPINGS);
}

typedef ssize_t name_getter(hid_t creation, size_t index, char *name, size_t size);

static annfeed_status read_name(name_getter *get, hid_t creation, size_t index, char **name,
                                annfeed_error *error)
{
    char text[PATH_MAX];
    ssize_t length = get(creation, index, text, sizeof text);
    if (length < 0 || length >= (ssize_t)sizeof text)
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "the name of a source is too long");
    /* A percent sign is written twice. Its other use is only for regions of unlimited size. */
    char *end = text;
    for (const char *next = text; *next; next++) {
        *end++ = *next;
        next += next[0] == '%' && next[1] == '%';
    }
    *end = '\0';
    return AF_KEEP(*name, af_copy_string(text), error);
}

static annfeed_status read_side(hid_t space, af_hdf5_selection *selection, annfeed_error *error)
{
    annfeed_status status = af_hdf5_read_selection(space, selection, error);
    H5Sclose(space);
    return status;
}

annfeed_status af_hdf5_read_mappings(hid_t creation, af_hdf5_dataset *dataset, annfeed_error *error)
{
    size_t count = 0;
    H5Pget_virtual_count(creation, &count);
    if (count > AF_HDF5_MAX_MAPPINGS)
        return fail_count(error);
    AF_TRY(AF_NEW(dataset->mappings, count, error));
    dataset->mapping_count = count;
    for (size_t i = 0; i < count; i++) {
        af_hdf5_mapping *mapping = &dataset->mappings[i];
        AF_TRY(read_side(H5Pget_virtual_vspace(creation, i), &mapping->to, error));
        if (mapping->to.is_empty)
            continue;
        AF_TRY(read_side(H5Pget_virtual_srcspace(creation, i), &mapping->from, error));
        AF_TRY(read_name(H5Pget_virtual_filename, creation, i, &mapping->file_name, error));
        AF_TRY(read_name(H5Pget_virtual_dsetname, creation, i, &mapping->path, error));
    }
    return ANNFEED_OK;
}

static annfeed_status check_lineage(const af_hdf5_dataset *dataset, const af_hdf5_lineage *outer,
                                    annfeed_error *error)
{
    for (int depth = 1; outer; outer = outer->outer) {
        if (outer->dataset->address == dataset->address &&
            outer->dataset->file->object.version == dataset->file->object.version)
            return af_fail(error, ANNFEED_ERROR_CORRUPT, "it is among its own sources");
        if (++depth > MAX_DEPTH)
            return af_fail(error, ANNFEED_ERROR_FORMAT,
                           "virtual datasets are nested more than %d deep; " AF_HDF5_WRITE_WHOLE,
                           MAX_DEPTH);
    }
    return ANNFEED_OK;
}

/* libhdf5 clips numbers and cuts strings that do not fit. */
static bool holds_values_of(const af_hdf5_item *item, const af_hdf5_item *source)
{
    if (item->dtype == ANNFEED_STRING || source->dtype == ANNFEED_STRING)
        return item->dtype == source->dtype &&
               (item->in_heap || (!source->in_heap && source->size <= item->size));
    if (item->dtype == ANNFEED_FLOAT32 || item->dtype == ANNFEED_FLOAT64)
        return af_dtype_kind(source->dtype) != 'c';
    return af_dtype_promote(item->dtype, source->dtype) == item->dtype;
}

static annfeed_status check_source(const af_hdf5_dataset *dataset, af_hdf5_mapping *mapping,
                                   annfeed_error *error)
{
    const af_array *source = &mapping->source->array;
    if (!holds_values_of(&dataset->item, &mapping->source->item))
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "its values (%s) may not fit the virtual dataset's type (%s); make that "
                       "again with a wider type",
                       annfeed_dtype_name(source->dtype), annfeed_dtype_name(dataset->array.dtype));
    int64_t padded_items; /* virtual.c numbers items chunk by chunk */
    if (!af_multiply_fits(source->grid[0] * af_array_tiles_per_band(source), source->chunk_items,
                          &padded_items))
        return af_fail(error, ANNFEED_ERROR_CORRUPT, "its shape is impossibly large");
    AF_TRY(af_hdf5_fit_selection(&mapping->from, source, error));
    if (mapping->from.items != mapping->to.items)
        return af_fail(error, ANNFEED_ERROR_CORRUPT,
                       "it has %" PRId64 " items for a region of %" PRId64, mapping->from.items,
                       mapping->to.items);
    return ANNFEED_OK;
}

static annfeed_status open_source(const af_hdf5_lineage *lineage, af_hdf5_mapping *mapping,
                                  annfeed_error *error)
{
    af_hdf5_file *file;
    AF_TRY(af_hdf5_open_named(lineage->dataset->file, mapping->file_name, &file, error));
    annfeed_status status = lineage->open(file, mapping->path, lineage, &mapping->source, error);
    mapping->owns_source = status == ANNFEED_OK;
    af_tree_release(&file->tree);
    return status;
}

/* The sources that are open: their names, and for each the first mapping's dataset. */
typedef struct {
    af_dictionary names;
    af_hdf5_dataset **datasets;
} source_list;

static annfeed_status find_source(const af_hdf5_lineage *lineage, source_list *sources,
                                  af_hdf5_mapping *mapping, annfeed_error *error)
{
    char *name;
    AF_TRY(AF_KEEP(
        name, af_format("%zu %s%s", strlen(mapping->file_name), mapping->file_name, mapping->path),
        error));
    int32_t number;
    annfeed_status status = af_dictionary_add(&sources->names, af_text_bytes(name), &number, error);
    free(name);
    AF_TRY(status);
    mapping->source = sources->datasets[number];
    if (mapping->source)
        *lineage->mappings += mapping->source->nested_mappings;
    else
        AF_TRY(open_source(lineage, mapping, error));
    sources->datasets[number] = mapping->source;
    return af_in_context(check_source(lineage->dataset, mapping, error), error, "%s",
                         mapping->source->array.label);
}

static annfeed_status open_all(af_hdf5_dataset *dataset, const af_hdf5_lineage *lineage,
                               annfeed_error *error)
{
    annfeed_status status;
    source_list sources = {.names.keys = AF_STRINGS};
    AF_CHECK(AF_NEW(sources.datasets, dataset->mapping_count, error));
    for (size_t i = 0; i < dataset->mapping_count; i++) {
        af_hdf5_mapping *mapping = &dataset->mappings[i];
        AF_CHECK(af_hdf5_fit_selection(&mapping->to, &dataset->array, error));
        if (!mapping->to.is_empty)
            AF_CHECK(af_in_context(find_source(lineage, &sources, mapping, error), error,
                                   AF_HDF5_IN_SOURCE));
        if (++*lineage->mappings > AF_HDF5_MAX_MAPPINGS)
            AF_CHECK(fail_count(error));
    }
done:
    af_dictionary_free(&sources.names);
    free((void *)sources.datasets);
    return status;
}

/* Each chunk decodes all the chunks of sources that it touches, so it should be no shorter. */
static void lengthen_chunks(af_hdf5_dataset *dataset)
{
    af_array *array = &dataset->array;
    size_t row_size = af_max_size(af_array_stored_bytes(array, array->row_items), 1);
    int64_t most = af_min((int64_t)(MAX_BAND_BYTES / row_size), array->shape[0]);
    for (size_t i = 0; i < dataset->mapping_count; i++) {
        const af_hdf5_dataset *source = dataset->mappings[i].source;
        if (source && !af_array_is_raw(&source->array))
            array->chunk_shape[0] =
                af_max(array->chunk_shape[0], af_min(source->array.chunk_shape[0], most));
    }
}

annfeed_status af_hdf5_open_sources(af_hdf5_dataset *dataset, const af_hdf5_lineage *outer,
                                    af_hdf5_opener *open, annfeed_error *error)
{
    af_array *array = &dataset->array;
    int64_t mappings = 0;
    af_hdf5_lineage lineage = {dataset, outer, open, outer ? outer->mappings : &mappings};
    int64_t earlier = *lineage.mappings;
    AF_TRY(af_in_context(check_lineage(dataset, outer, error), error, "%s", array->label));
    AF_TRY(af_in_context(open_all(dataset, &lineage, error), error, "%s", array->label));
    dataset->nested_mappings = *lineage.mappings - earlier;
    array->big_endian = false;
    if (array->dtype == ANNFEED_STRING)
        array->stored_item_size = 0;
    else
        lengthen_chunks(dataset);
    return af_array_prepare(array, error);
}

void af_hdf5_free_mappings(af_hdf5_dataset *dataset)
{
    for (size_t i = 0; i < dataset->mapping_count; i++) {
        af_hdf5_mapping *mapping = &dataset->mappings[i];
        free(mapping->file_name);
        free(mapping->path);
        af_hdf5_free_selection(&mapping->from);
        af_hdf5_free_selection(&mapping->to);
        if (mapping->owns_source)
            af_array_free(&mapping->source->array);
    }
    free(dataset->mappings);
}
