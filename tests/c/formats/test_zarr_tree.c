#include <stdio.h>

#include "array/tree.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"
#include "support/zarr_store.h"

#define LISTED_X "'x':{'zarr_format':3,'node_type':'array','shape':[10]}"

static annfeed_error error;

static af_node_kind kind_of(af_tree *tree, const char *path)
{
    af_node node;
    assert_succeeds(af_tree_node(tree, "", path, &node, &error));
    af_node_kind kind = node.kind;
    af_node_free(&node);
    return kind;
}

static void assert_children(af_tree *tree, const char *path, const char *expected)
{
    af_names names = {0};
    char text[200];
    assert_succeeds(af_tree_list(tree, "", path, &names, &error));
    assert_string_equal(af_names_join(&names, text, sizeof text), expected);
    af_names_free(&names);
}

static void consolidate(const char *nodes)
{
    write_json("s/zarr.json",
               "{'attributes':{'metadata':'}\\'{'},'zarr_format':3, 'consolidated_metadata' : {\n"
               "'kind':'inline','metadata': { %s } },'node_type':'group'}",
               nodes);
}

static void a_folder_without_metadata_is_not_anndata(void **state)
{
    (void)state;
    af_tree *tree;
    write_json("s/x/zarr.json", V3_GROUP);
    assert_fails_with(af_tree_open("s", &tree, &error), ANNFEED_ERROR_FORMAT, "s: not AnnData");
}

static void only_zarr_nodes_are_children(void **state)
{
    (void)state;
    for (int version = 2; version <= 3; version++) {
        write_array(version, "");
        write_json(version == 2 ? "s/g/.zgroup" : "s/g/zarr.json",
                   version == 2 ? V2_GROUP : V3_GROUP);
        write_json(version == 2 ? "s/v/zarr.json" : "s/v/.zgroup", "{}");
        write_json("s/manifest.json", "{}");
        write_json("s/plain/file", "{}");
        af_tree *tree = open_tree();
        assert_string_equal(tree->format, version == 2 ? "zarr v2" : "zarr v3");
        assert_children(tree, "", "g, x");
        assert_children(tree, "x", "none");
        assert_int_equal(kind_of(tree, "g"), AF_NODE_GROUP);
        assert_int_equal(kind_of(tree, "x"), AF_NODE_ARRAY);
        assert_int_equal(kind_of(tree, "plain"), AF_NODE_ABSENT);
        af_array *array;
        assert_fails_with(af_tree_array(tree, "", "g", &array, &error), ANNFEED_ERROR_FORMAT,
                          "s: g: it is a group");
        af_tree_release(tree);
    }
}

static void the_root_may_be_an_array(void **state)
{
    (void)state;
    for (int version = 2; version <= 3; version++) {
        write_array(version, "");
        af_tree *tree;
        af_array *array;
        assert_succeeds(af_tree_open("s/x", &tree, &error));
        assert_succeeds(af_tree_array(tree, "", "", &array, &error));
        af_tree_release(tree);
        af_chunk_place place = {0};
        assert_succeeds(array->backend->locate(array, 1, NULL, &place, &error));
        assert_string_equal(place.object.key, version == 2 ? "1" : "c/1");
        assert_string_equal(array->label, "s/x");
        af_array_free(array);
    }
}

static void attributes_may_hold_bare_nan_and_infinity(void **state)
{
    (void)state;
    write_json("s/.zgroup", V2_GROUP);
    write_json("s/.zattrs", "{'a':[NaN,Infinity,-Infinity],'name':'caf\\u00e9'}\n");
    af_tree *tree = open_tree();
    af_node node;
    assert_succeeds(af_tree_node(tree, "", "", &node, &error));
    af_tree_release(tree);
    assert_string_equal(af_node_text(&node, "name"), "caf\xc3\xa9");
    assert_string_equal(json_object_get_string(af_node_attribute(&node, "a")),
                        "[ NaN, Infinity, -Infinity ]");
    af_node_free(&node);
}

static void bad_documents_are_named(void **state)
{
    (void)state;
    static char deep[1000] = "{'a':";
    memset(deep + 5, '[', sizeof deep - 6);
    const struct {
        const char *text;
        annfeed_status status;
        const char *message;
    } cases[] = {
        {"", ANNFEED_ERROR_CORRUPT, "s: zarr.json is not valid JSON"},
        {"{'zarr_format':3,'node_", ANNFEED_ERROR_CORRUPT, "it ends too soon"},
        {V3_GROUP "}", ANNFEED_ERROR_CORRUPT, "not one object"},
        {"[]", ANNFEED_ERROR_CORRUPT, "not one object"},
        {"{'zarr_format':3}", ANNFEED_ERROR_CORRUPT, "invalid node_type"},
        {"{'zarr_format':3,'node_type':'group','attributes':1}", ANNFEED_ERROR_CORRUPT,
         "attributes"},
        {"{'zarr_format':4}", ANNFEED_ERROR_FORMAT, "zarr_format 4 is not supported"},
        {deep, ANNFEED_ERROR_FORMAT, "too deeply nested"},
    };
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        af_tree *tree;
        write_json("s/zarr.json", "%s", cases[i].text);
        assert_fails_with(af_tree_open("s", &tree, &error), cases[i].status, cases[i].message);
    }
}

static void consolidated_metadata_is_not_believed_where_folders_can_be_listed(void **state)
{
    (void)state;
    write_array(3, "'shape':[12]");
    write_json("s/unlisted/zarr.json", V3_GROUP);
    consolidate(LISTED_X ", 'g/z':" V3_GROUP ",'g':" V3_GROUP ",'g-1':" V3_GROUP ",'h/y':" V3_GROUP
                         ",'g/z/deep':" V3_GROUP ",\n'\\u00e9:,}' :" V3_GROUP);
    af_tree *tree = open_tree();
    assert_children(tree, "", "unlisted, x");
    assert_int_equal(kind_of(tree, ""), AF_NODE_GROUP);
    assert_int_equal(kind_of(tree, "g"), AF_NODE_ABSENT);
    af_array *array;
    assert_succeeds(af_tree_array(tree, "", "x", &array, &error));
    assert_int_equal(array->shape[0], 12);
    af_array_free(array);
    af_names listed = {0};
    char text[64];
    assert_succeeds(af_zarr_list_consolidated(tree, &listed, &error));
    assert_string_equal(af_names_join(&listed, text, sizeof text), "g, g-1, x, \xc3\xa9:,}");
    af_names_free(&listed);
    af_tree_release(tree);
}

static void malformed_consolidated_metadata_never_hides_nodes(void **state)
{
    (void)state;
    const char *cases[] = {"'a'", LISTED_X ",'b'", "1:{}", LISTED_X "," LISTED_X, "'a':{}:'b':{}"};
    for (size_t i = 0; i < AF_COUNT(cases); i++) {
        af_tree *tree;
        consolidate(cases[i]);
        assert_fails_with(af_tree_open("s", &tree, &error), ANNFEED_ERROR_CORRUPT, "is malformed");
    }
}

static void a_tree_never_answers_from_a_store_that_replaced_its_own(void **state)
{
    (void)state;
    write_array(3, "");
    af_tree *tree = open_tree();
    assert_int_equal(rename("s", "old"), 0);
    write_array(3, "");
    af_array *array;
    af_node node;
    assert_fails_with(af_tree_array(tree, "", "x", &array, &error), ANNFEED_ERROR_CHANGED,
                      "s: x: ");
    assert_fails_with(af_tree_node(tree, "", "y", &node, &error), ANNFEED_ERROR_CHANGED, "s: y: ");
    af_tree_release(tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_folder_without_metadata_is_not_anndata),
        scratch_test(only_zarr_nodes_are_children),
        scratch_test(the_root_may_be_an_array),
        scratch_test(attributes_may_hold_bare_nan_and_infinity),
        scratch_test(bad_documents_are_named),
        scratch_test(consolidated_metadata_is_not_believed_where_folders_can_be_listed),
        scratch_test(malformed_consolidated_metadata_never_hides_nodes),
        scratch_test(a_tree_never_answers_from_a_store_that_replaced_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
