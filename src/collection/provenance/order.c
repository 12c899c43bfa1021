#include "collection/provenance/order.h"

#include "annfeed/record.h"
#include "array/gather.h"
#include "array/zarr/stamp.h"
#include "base/random.h"
#include "collection/provenance/arrays.h"

typedef struct {
    const char *frame;
    const char *hash; /* the array that has it */
    const char *items;
    const char *notes; /* that go by their positions */
} axis;

static const axis ROWS = {"obs", AF_ROW_ORDER, "rows", "totals, measured genes, codes and splits"};
static const axis GENES[] = {
    {"var", AF_GENE_ORDER, "genes", "the notes on which input measured them"},
    {"raw/var", AF_RAW_GENE_ORDER, "genes", "the notes on which all inputs measured"},
};

uint64_t af_hash_names(uint64_t hash, annfeed_values names)
{
    for (int64_t i = 0; i < names.length; i++)
        hash = af_hash(hash, af_item(&names, i));
    return hash;
}

static annfeed_status hash_index(const af_dataframe *frame, uint64_t *hash, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    af_column_scan scan = {.column = &frame->index};
    *hash = 0;
    while (af_column_scan_next(&scan, &status, error))
        *hash = af_hash_names(*hash, af_nullable_view(&scan.entries));
    af_column_scan_free(&scan);
    return status;
}

annfeed_status af_row_order_of(const char *folder, uint64_t *hash, annfeed_error *error)
{
    annfeed_status status;
    af_tree *tree;
    af_dataframe *obs = NULL;
    AF_TRY(af_tree_open(folder, &tree, error));
    AF_CHECK(af_dataframe_open(tree, "", "obs", AF_NO_COLUMNS, &obs, error));
    status = hash_index(obs, hash, error);
done:
    af_dataframe_release(obs);
    af_tree_release(tree);
    return status;
}

static annfeed_status check_order(af_location location, const axis *along, annfeed_error *error)
{
    annfeed_status status;
    af_array *stored = NULL;
    af_dataframe *frame = NULL;
    af_reader reader = {0};
    bool is_as_written = false;
    uint64_t hash;
    AF_CHECK(af_dataframe_open(location.tree, location.root, along->frame, AF_NO_COLUMNS, &frame,
                               error));
    AF_CHECK(af_stamp_is_on_all_shards(frame->index.values, &is_as_written, error));
    if (!is_as_written)
        AF_CHECK(af_provenance_open(location, along->hash, ANNFEED_UINT64, 1, 1, &stored, error));
    if (!stored)
        goto done;
    AF_CHECK(hash_index(frame, &hash, error));
    AF_CHECK(af_read_all(&reader, stored, &reader.gathered, error));
    if (memcmp(reader.gathered.data.data, &hash, sizeof hash) != 0)
        status = af_fail(error, ANNFEED_ERROR_CORRUPT,
                         "%s: its %s were reordered, removed or renamed, so %s would go to the "
                         "wrong ones. If they were only renamed, delete %s and its group's "
                         "attribute \"annfeed\"; otherwise " AF_START_AGAIN,
                         frame->label, along->items, along->notes, along->hash);
done:
    af_reader_free(&reader);
    af_dataframe_release(frame);
    af_array_free(stored);
    return status;
}

annfeed_status af_check_row_order(af_location location, annfeed_error *error)
{
    return check_order(location, &ROWS, error);
}

annfeed_status af_check_gene_order(af_location location, bool of_raw, annfeed_error *error)
{
    return check_order(location, &GENES[of_raw], error);
}

static annfeed_status check_datasets(const annfeed_file *file, const axis *along,
                                     annfeed_error *error)
{
    for (size_t i = 0; i < file->names.count; i++)
        AF_TRY(check_order(file->datasets[i], along, error));
    return ANNFEED_OK;
}

annfeed_status annfeed_file_check_row_order(const annfeed_file *file, annfeed_error *error)
{
    return check_datasets(file, &ROWS, error);
}

annfeed_status annfeed_file_check_gene_order(const annfeed_file *file, annfeed_error *error)
{
    return check_datasets(file, &GENES[0], error);
}
