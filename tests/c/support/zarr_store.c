#include "support/zarr_store.h"

#include <stdio.h>
#include <unistd.h>

#include "support/outcome.h"
#include "support/scratch_dir.h"

void write_json(const char *path, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    assert_true(size >= 0);
    for (char *quote = strchr(text, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    scratch_write(path, text, (size_t)size);
    free(text);
}

/* Of two members with one name, the later counts. */
void write_array(int version, const char *changes)
{
    if (access("s", F_OK) == 0)
        scratch_remove("s");
    const char *comma = *changes ? "," : "";
    if (version == 2) {
        write_json("s/.zgroup", V2_GROUP);
        write_json("s/x/.zarray",
                   "{'zarr_format':2,'shape':[10],'chunks':[4],'dtype':'<i4','order':'C',"
                   "'fill_value':null,'filters':null,'compressor':null%s%s}",
                   comma, changes);
    } else {
        write_json("s/zarr.json", V3_GROUP);
        write_json("s/x/zarr.json",
                   "{'zarr_format':3,'node_type':'array','shape':[10],'data_type':'int32',%s,"
                   "'chunk_key_encoding':'default','fill_value':0,'codecs':['bytes']%s%s}",
                   V3_CHUNKS("[4]"), comma, changes);
    }
}

af_tree *open_tree(void)
{
    annfeed_error error;
    af_tree *tree;
    assert_succeeds(af_tree_open("s", &tree, &error));
    return tree;
}

annfeed_status try_array(af_array **array, annfeed_error *error)
{
    af_tree *tree = open_tree();
    annfeed_status status = af_tree_array(tree, "", "x", array, error);
    af_tree_release(tree);
    return status;
}

af_array *make_array(int version, const char *changes)
{
    annfeed_error error;
    af_array *array;
    write_array(version, changes);
    assert_succeeds(try_array(&array, &error));
    return array;
}
