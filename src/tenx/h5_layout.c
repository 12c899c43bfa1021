#include "tenx/h5_layout.h"

#include "array/gather.h"
#include "array/scatter.h"

#define GROUP "matrix"
#define FEATURES "features"

static annfeed_status has_array(af_tree *file, const char *group, const char *name, bool *found,
                                annfeed_error *error)
{
    af_node_kind kind;
    AF_TRY(af_tree_kind(file, group, name, &kind, error));
    *found = kind == AF_NODE_ARRAY;
    return ANNFEED_OK;
}

static annfeed_status find_groups(af_tree *file, af_tenx_layout *layout, annfeed_error *error)
{
    AF_TRY(has_array(file, GROUP, FEATURES "/id", &layout->is_version_3, error));
    if (layout->is_version_3)
        return af_names_add(&layout->groups, GROUP, error);
    af_names children = {0};
    annfeed_status status;
    AF_CHECK(af_tree_list(file, "", "", &children, error));
    for (size_t i = 0; i < children.count; i++) {
        bool is_genome;
        AF_CHECK(has_array(file, children.items[i], "gene_names", &is_genome, error));
        if (is_genome)
            AF_CHECK(af_names_add(&layout->groups, children.items[i], error));
    }
done:
    af_names_free(&children);
    return status;
}

/* Does nothing if either name is taken. */
static annfeed_status offer(af_tenx_arrays *arrays, const char *name, const char *source,
                            annfeed_error *error)
{
    if (af_names_find(&arrays->names, name) >= 0 || af_names_find(&arrays->sources, source) >= 0)
        return ANNFEED_OK;
    AF_TRY(af_names_add(&arrays->names, name, error));
    return af_names_add(&arrays->sources, source, error);
}

static annfeed_status offer_if_there(af_tree *file, af_tenx_arrays *arrays, const char *name,
                                     const char *source, annfeed_error *error)
{
    bool found;
    AF_TRY(has_array(file, GROUP, source, &found, error));
    return found ? offer(arrays, name, source, error) : ANNFEED_OK;
}

static annfeed_status offer_other_columns(af_tree *file, af_tenx_arrays *arrays,
                                          annfeed_error *error)
{
    af_names children = {0};
    af_names paths = {0};
    annfeed_status status;
    AF_CHECK(af_tree_list(file, GROUP, FEATURES, &children, error));
    for (size_t i = 0; i < children.count; i++) {
        AF_CHECK(af_names_print(&paths, error, "var/%s", children.items[i]));
        AF_CHECK(af_names_print(&paths, error, FEATURES "/%s", children.items[i]));
        if (strcmp(children.items[i], "_all_tag_keys") != 0)
            AF_CHECK(
                offer_if_there(file, arrays, paths.items[2 * i], paths.items[2 * i + 1], error));
    }
done:
    af_names_free(&children);
    af_names_free(&paths);
    return status;
}

static annfeed_status offer_arrays(af_tree *file, af_tenx_layout *layout, annfeed_error *error)
{
    af_tenx_arrays *arrays = &layout->arrays;
    AF_TRY(offer(arrays, "X/data", "data", error));
    AF_TRY(offer(arrays, "X/indices", "indices", error));
    AF_TRY(offer(arrays, "X/indptr", "indptr", error));
    AF_TRY(offer(arrays, "obs/_index", "barcodes", error));
    AF_TRY(
        offer(arrays, "var/_index", layout->is_version_3 ? FEATURES "/name" : "gene_names", error));
    if (!layout->is_version_3)
        return offer(arrays, "var/gene_ids", "genes", error);
    /* In a matrix of probes, the ids are those of the probes. */
    AF_TRY(offer_if_there(file, arrays, "var/gene_ids", FEATURES "/gene_id", error));
    AF_TRY(offer(arrays, "var/gene_ids", FEATURES "/id", error));
    AF_TRY(offer(arrays, "var/probe_ids", FEATURES "/id", error));
    AF_TRY(offer(arrays, "var/feature_types", FEATURES "/feature_type", error));
    AF_TRY(offer_if_there(file, arrays, "obs/filtered_barcodes", "filtered_barcodes", error));
    return offer_other_columns(file, arrays, error);
}

annfeed_status af_tenx_read_shape(af_tree *file, const char *group, int64_t shape[2],
                                  annfeed_error *error)
{
    af_array *array;
    AF_TRY(af_tree_array(file, group, "shape", &array, error));
    af_reader reader = {0};
    annfeed_status status = ANNFEED_OK;
    shape[0] = shape[1] = -1;
    if (array->ndim == 1 && array->shape[0] == 2 && array->dtype < ANNFEED_STRING)
        status = af_read_items(&reader, array, 0, 2, ANNFEED_INT64, shape, error);
    if (status == ANNFEED_OK && (shape[0] < 0 || shape[1] < 0))
        status = af_fail(error, ANNFEED_ERROR_CORRUPT, "%s: it is not two sizes", array->label);
    af_reader_free(&reader);
    af_array_free(array);
    return status;
}

static annfeed_status read_texts(af_tree *file, const char *name, int64_t count, af_values *texts,
                                 annfeed_error *error)
{
    af_array *array;
    AF_TRY(af_tree_array(file, GROUP "/" FEATURES, name, &array, error));
    af_reader reader = {0};
    annfeed_status status;
    if (array->dtype != ANNFEED_STRING || array->ndim != 1 || array->shape[0] != count)
        AF_CHECK(af_fail(error, ANNFEED_ERROR_CORRUPT,
                         "%s: it has %" PRId64 " items, and should have a text for each of the "
                         "%" PRId64 " features in " GROUP "/shape",
                         array->label, array->shape[0], count));
    AF_CHECK(af_check_list(&reader, array, error));
    status = af_read_all(&reader, array, texts, error);
done:
    af_reader_free(&reader);
    af_array_free(array);
    return status;
}

static annfeed_status read_features(af_tree *file, af_tenx_layout *layout, annfeed_error *error)
{
    int64_t shape[2];
    af_values lists[2] = {AF_STRINGS, AF_STRINGS};
    annfeed_status status;
    AF_CHECK(af_tenx_read_shape(file, GROUP, shape, error));
    AF_CHECK(read_texts(file, "feature_type", shape[0], &lists[0], error));
    if (af_names_find(&layout->arrays.names, "var/genome") >= 0)
        AF_CHECK(read_texts(file, "genome", shape[0], &lists[1], error));
    annfeed_values types = af_values_view(&lists[0]), genomes = af_values_view(&lists[1]);
    for (int64_t i = 0; i < types.length; i++) {
        af_bytes genome = genomes.length ? af_item(&genomes, i) : af_text_bytes("");
        AF_CHECK(
            af_in_context(af_features_add(&layout->features, af_item(&types, i), genome, error),
                          error, "%s: " GROUP "/" FEATURES, file->label));
    }
done:
    af_values_free(&lists[0]);
    af_values_free(&lists[1]);
    return status;
}

annfeed_status af_tenx_layout_read(af_tree *file, af_tenx_layout *layout, annfeed_error *error)
{
    *layout = (af_tenx_layout){0};
    AF_TRY(find_groups(file, layout, error));
    AF_TRY(offer_arrays(file, layout, error));
    return layout->is_version_3 ? read_features(file, layout, error) : ANNFEED_OK;
}

void af_tenx_layout_free(af_tenx_layout *layout)
{
    af_names_free(&layout->groups);
    af_features_free(&layout->features);
    af_names_free(&layout->arrays.names);
    af_names_free(&layout->arrays.sources);
}
