/* Zarr v2 and v3 metadata, consolidated or not, and whatever is read on its word. The input is the
 * objects of a store; if the key "" holds anything, the store cannot be listed. */
#include <stdio.h>

#include "anndata/columns/dataframe.h"
#include "anndata/matrix.h"
#include "array/gather.h"
#include "array/scatter.h"
#include "fuzz/fuzz.h"
#include "support/scratch_dir.h"
#include "support/zarr_store.h"

enum {
    MAX_NODES = 12,
    MAX_ROW_ITEMS = 256,
};

/* The first and the last row. */
static bool read_rows(af_array *array, annfeed_error *error)
{
    if (array->shape[0] == 0 || array->row_items > MAX_ROW_ITEMS ||
        (array->dtype == ANNFEED_STRING && array->ndim > 1))
        return true;
    const int64_t rows[] = {0, array->shape[0] - 1};
    af_reader reader = {0};
    af_values values = {.dtype = array->dtype};
    annfeed_status status;
    if (array->ndim == 1) {
        status = af_gather(&reader, array, rows, 2, &values, error);
        fuzz_require(status != ANNFEED_OK || values.length == 2);
    } else {
        fuzz_succeeds(af_values_resize(&values, 2 * array->row_items, NULL));
        void *const targets[] = {values.data.data, values.data.data + values.data.size / 2};
        status = af_scatter_rows(&reader, array, rows, targets, 2,
                                 (af_output){.dtype = array->dtype}, error);
    }
    af_values_free(&values);
    af_reader_free(&reader);
    return status == ANNFEED_OK;
}

static bool open_element(af_tree *tree, const char *path, const af_node *node, annfeed_error *error)
{
    bool taken = true;
    if (node->kind == AF_NODE_ARRAY) {
        af_array *array;
        taken =
            af_tree_array(tree, path, "", &array, error) == ANNFEED_OK && read_rows(array, error);
        af_array_free(array);
    } else if (af_node_is_matrix(node)) {
        af_matrix matrix;
        taken = af_matrix_open(tree, path, &matrix, error) == ANNFEED_OK;
        af_matrix_free(&matrix);
    } else if (af_node_attribute(node, "_index")) {
        af_dataframe *frame;
        taken =
            af_dataframe_open(tree, path, "", (annfeed_selection){0}, &frame, error) == ANNFEED_OK;
        af_dataframe_release(frame);
    }
    return taken;
}

static bool walk(af_tree *tree, annfeed_error *error)
{
    bool taken = true;
    af_names paths = {0};
    fuzz_succeeds(af_names_add(&paths, "", NULL));
    for (size_t i = 0; i < paths.count && i < MAX_NODES; i++) {
        const char *path = paths.items[i];
        af_node node;
        af_names children = {0};
        taken &= af_tree_node(tree, path, "", &node, error) == ANNFEED_OK &&
                 open_element(tree, path, &node, error);
        if (node.kind != AF_NODE_ABSENT)
            taken &= af_tree_list(tree, path, "", &children, error) == ANNFEED_OK;
        for (size_t child = 0; child < children.count; child++)
            fuzz_succeeds(af_names_adopt(&paths, af_path_join(path, children.items[child]), NULL));
        af_names_free(&children);
        af_node_free(&node);
    }
    taken &= paths.count > 1;
    af_names_free(&paths);
    return taken;
}

static bool run(af_bytes input)
{
    af_object start = fuzz_object(input);
    start.store->cannot_list = start.size > 0;
    af_tree *tree;
    annfeed_error error = {0};
    bool taken =
        af_tree_open_zarr(start.store, "s", &tree, &error) == ANNFEED_OK && walk(tree, &error);
    fuzz_require(error.status == ANNFEED_OK || af_starts_with(error.message, "s: "));
    fuzz_require(error.status != ANNFEED_ERROR_MEMORY);
    af_tree_release(tree);
    af_store_release(start.store);
    return taken;
}

#define V2_ROOT FUZZ_KEY ".zgroup\n" V2_GROUP
#define V3_ROOT FUZZ_KEY "zarr.json\n" V3_GROUP
#define V2_NODE(path, attributes)                                                                  \
    FUZZ_KEY path "/.zgroup\n" V2_GROUP FUZZ_KEY path "/.zattrs\n" attributes
#define V2_ARRAY(path, shape, chunks, type, more)                                                  \
    FUZZ_KEY path "/.zarray\n{'zarr_format':2,'order':'C','shape':" shape ",'chunks':" chunks      \
                  ",'dtype':'" type "'" more "}"
#define V3_ARRAY(shape, chunks, type, more)                                                        \
    "{'zarr_format':3,'node_type':'array','chunk_key_encoding':'default','shape':" shape           \
    "," V3_CHUNKS(chunks) ",'data_type':" type "," more "}"
#define VLEN ",'filters':[{'id':'vlen-utf8'}]"
#define FLOATS V3_ARRAY("[3]", "[2]", "'float32'", "'fill_value':'NaN','codecs':['bytes']")
#define FRAME(categories, chunk)                                                                   \
    V2_ROOT V2_NODE("obs", "{'_index':'i','column-order':['c']}")                                  \
        V2_ARRAY("obs/i", "[2]", "[2]", "|S1", "")                                                 \
            V2_NODE("obs/c", "{'encoding-type':'categorical'}")                                    \
                V2_ARRAY("obs/c/codes", "[2]", "[2]", "|i1", "")                                   \
                    V2_ARRAY("obs/c/categories", categories, chunk, "|O", VLEN)

// clang-format off
static const char *const SOUND[] = {
    V2_ROOT V2_ARRAY("X", "[3,3]", "[2,2]", ">i2", ",'order':'F','dimension_separator':'/'")
    FUZZ_KEY "X/0/0\naabbccdd",
    V2_ROOT V2_ARRAY("X", "[4]", "[2]", "<c8", ",'fill_value':[1.5,'-Infinity'],'compressor':"
                     "{'id':'zstd'},'filters':[{'id':'shuffle','elementsize':8}]"),
    V2_ROOT V2_ARRAY("X", "[4]", "[2]", "|S3", ",'fill_value':'YQ=='") FUZZ_KEY "X/0\nabcdef",
    V2_ROOT V2_NODE("X", "{'encoding-type':'csr_matrix','shape':[1,2]}")
    V2_ARRAY("X/data", "[0]", "[1]", "<f4", "") V2_ARRAY("X/indices", "[0]", "[1]", "<i4", "")
    V2_ARRAY("X/indptr", "[2]", "[2]", "<i8", ""),
    FRAME("[1]", "[1]"),
    V2_ROOT FUZZ_KEY "obsm/.zarray\n{'zarr_format':2,'order':'C','shape':[3],'chunks':[2],"
    "'dtype':[['s','|S2'],['m','>i2',[2,1]]]}" FUZZ_KEY "obsm/0\naabbccddeeff",
    V2_ROOT V2_ARRAY("X", "[4]", "[2]", "<f4", ",'filters':[{'id':'fixedscaleoffset','astype':'<i2',"
                     "'scale':4,'offset':1},{'id':'delta','dtype':'<i2','astype':'|i1'}]") FUZZ_KEY "X/0\nab",
    "unlisted" V2_ROOT FUZZ_KEY ".zmetadata\n{'metadata':{'X/.zarray':{}}}"
    V2_ARRAY("X", "[]", "[]", "<U2", ",'fill_value':'ab'"),
    V3_ROOT FUZZ_KEY "X/zarr.json\n"
    V3_ARRAY("[2,2,2]", "[1,2,2]", "'uint8'", "'fill_value':7,'codecs':[{'name':'transpose',"
             "'configuration':{'order':[2,0,1]}},{'name':'bytes','configuration':{'endian':'big'}}]")
    FUZZ_KEY "X/c/0/0/0\nabcd",
    V3_ROOT FUZZ_KEY "X/zarr.json\n"
    V3_ARRAY("[5]", "[4]", "{'name':'fixed_length_utf32','configuration':{'length_bytes':8}}",
             V3_SHARDS("[2]", "['bytes','numcodecs.zlib']", "'index_location':'start'," CHECKED_INDEX)),
    FUZZ_KEY "zarr.json\n{'zarr_format':3,'node_type':'group','consolidated_metadata':{'kind':"
    "'inline','metadata':{'g':" V3_GROUP ",'g/\\u0058':" FLOATS "}}}" FUZZ_KEY "g/zarr.json\n" V3_GROUP
    FUZZ_KEY "g/X/zarr.json\n" FLOATS,
    /* Codes without an order, of which opening reads a part. */
    V2_ROOT V2_NODE("obs", "{'_index':'c'}") V2_NODE("obs/c", "{'encoding-type':'categorical'}")
    V2_ARRAY("obs/c/codes", "[200000000]", "[200000000]", "|i1", "")
    V2_ARRAY("obs/c/categories", "[1]", "[1]", "|S1", ""),
    /* A chunk of two billion strings that is not stored. */
    V2_ROOT V2_ARRAY("X", "[2000000000]", "[2000000000]", "|O", VLEN),
};

static const char *const FAULTY[] = {
    FRAME("[200000000]", "[200000000]"),
    FRAME("[4000000]", "[1]"),
    V2_ROOT V2_ARRAY("X", "[2000000000]", "[2000000000]", "|u1", ",'compressor':{'id':'zlib'}")
    FUZZ_KEY "X/0\nx",
};
// clang-format on

static void add_texts(af_values *seeds, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        write_json("seed", "%s", texts[i]);
        fuzz_add_file(seeds, FUZZ_NO_SETTINGS, "seed");
    }
}

static void add_written(fuzz_seeds *seeds, annfeed_dtype dtype, af_codec_kind codec)
{
    static const char *const paths[] = {"s/zarr.json", "s/X/zarr.json", "s/X/c/0", "s/X/c/1"};
    fuzz_write_array(dtype, codec);
    af_buffer objects = {0};
    for (size_t i = 0; i < AF_COUNT(paths); i++) {
        char line[32];
        (void)snprintf(line, sizeof line, FUZZ_KEY "%s\n", paths[i] + strlen("s/"));
        af_buffer contents = fuzz_read_file(paths[i]);
        fuzz_append(&objects, af_text_bytes(line));
        fuzz_append(&objects, af_buffer_bytes(&contents));
        af_buffer_free(&contents);
    }
    fuzz_add(&seeds->sound, FUZZ_NO_SETTINGS, af_buffer_bytes(&objects));
    af_buffer_free(&objects);
    scratch_remove("s");
}

static void seed(fuzz_seeds *seeds)
{
    add_texts(&seeds->sound, SOUND, AF_COUNT(SOUND));
    add_texts(&seeds->faulty, FAULTY, AF_COUNT(FAULTY));
    add_written(seeds, ANNFEED_INT32, AF_CODEC_PACKED);
    add_written(seeds, ANNFEED_STRING, AF_CODEC_BLOSC);
}

const fuzz_target FUZZ_ZARR_METADATA = {"zarr_metadata", run, seed};
