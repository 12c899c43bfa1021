#include "array/zarr/catalog.h"

#include <ctype.h>

/* Walks over an object's members. It only finds where they end. */
typedef struct {
    const uint8_t *at;
    const uint8_t *end;
    af_bytes name; /* with its quotes */
    af_bytes value;
} member_walk;

static bool skip_past(member_walk *walk, uint8_t mark)
{
    while (walk->at < walk->end && isspace(*walk->at))
        walk->at++;
    bool found = walk->at < walk->end && *walk->at == mark;
    walk->at += found;
    return found;
}

/* The text up to the next ':', ',' or closing bracket that is not in a string or a container. */
static af_bytes take_value(member_walk *walk)
{
    while (walk->at < walk->end && isspace(*walk->at))
        walk->at++;
    const uint8_t *start = walk->at;
    size_t depth = 0;
    for (bool in_string = false; walk->at < walk->end; walk->at++) {
        uint8_t mark = *walk->at;
        bool closes = mark == '}' || mark == ']';
        if (mark == '"')
            in_string = !in_string;
        else if (in_string)
            walk->at += mark == '\\' && walk->at + 1 < walk->end;
        else if (mark == '{' || mark == '[')
            depth++;
        else if (depth == 0 && (closes || mark == ':' || mark == ','))
            break;
        else if (closes)
            depth--;
    }
    return (af_bytes){start, (size_t)(walk->at - start)};
}

static member_walk walk_over(af_bytes object)
{
    return (member_walk){.at = object.data, .end = object.data + object.size};
}

static bool next_member(member_walk *walk)
{
    if (!skip_past(walk, walk->name.data ? ',' : '{'))
        return false;
    walk->name = take_value(walk);
    if (!skip_past(walk, ':'))
        return false;
    walk->value = take_value(walk);
    return true;
}

/* Narrows `object` to the value of one of its members. */
static bool enter(af_bytes *object, const char *quoted_name)
{
    size_t size = strlen(quoted_name);
    for (member_walk walk = walk_over(*object); next_member(&walk);) {
        if (walk.name.size >= size && memcmp(walk.name.data, quoted_name, size) == 0) {
            *object = walk.value;
            return true;
        }
    }
    return false;
}

static annfeed_status fail_malformed(annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_CORRUPT,
                   "the consolidated metadata in zarr.json is malformed");
}

static annfeed_status add_entry(af_catalog *catalog, json_tokener *parser,
                                const member_walk *member, annfeed_error *error)
{
    json_tokener_reset(parser);
    json_object *name =
        json_tokener_parse_ex(parser, (const char *)member->name.data, (int)member->name.size);
    const char *path = af_json_text(name);
    bool has_name = *path && path[strlen(path) - 1] != '/';
    annfeed_status status =
        has_name ? af_names_add(&catalog->paths, path, error) : fail_malformed(error);
    json_object_put(name);
    return status;
}

static annfeed_status index_nodes(af_catalog *catalog, af_bytes nodes, annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    json_tokener *parser;
    AF_TRY(AF_KEEP(parser, json_tokener_new(), error));
    member_walk walk = walk_over(nodes);
    while (status == ANNFEED_OK && next_member(&walk))
        status = add_entry(catalog, parser, &walk, error);
    json_tokener_free(parser);
    AF_TRY(status);
    bool stopped_in_member =
        walk.name.size > 0 && (!walk.value.data || walk.name.data > walk.value.data);
    if (stopped_in_member || !skip_past(&walk, '}'))
        return fail_malformed(error);
    af_names_sort(&catalog->paths);
    for (size_t i = 1; i < catalog->paths.count; i++) {
        if (strcmp(catalog->paths.items[i - 1], catalog->paths.items[i]) == 0)
            return fail_malformed(error);
    }
    return ANNFEED_OK;
}

static annfeed_status keep_root(af_catalog *catalog, const af_buffer *text, af_bytes nodes,
                                annfeed_error *error)
{
    size_t before = (size_t)(nodes.data - text->data);
    size_t after = before + nodes.size;
    AF_TRY(af_buffer_append(&catalog->root_text, text->data, before, error));
    AF_TRY(af_buffer_append(&catalog->root_text, "{}", 2, error));
    return af_buffer_append(&catalog->root_text, text->data + after, text->size - after, error);
}

annfeed_status af_catalog_load(const af_object *root, af_catalog *catalog, annfeed_error *error)
{
    annfeed_status status;
    json_object *document = NULL;
    af_buffer text = {0};
    AF_CHECK(af_document_read(root, &text, error));
    af_bytes nodes = af_buffer_bytes(&text);
    bool has_nodes = enter(&nodes, "\"consolidated_metadata\"") && enter(&nodes, "\"metadata\"");
    if (has_nodes)
        AF_CHECK(keep_root(catalog, &text, nodes, error));
    AF_CHECK(af_document_parse(af_buffer_bytes(has_nodes ? &catalog->root_text : &text), root->key,
                               &document, error));
    catalog->exists =
        af_json_says(af_json_member(document, "consolidated_metadata"), "kind", "inline");
    if (catalog->exists)
        status = has_nodes ? index_nodes(catalog, nodes, error) : fail_malformed(error);
done:
    json_object_put(document);
    af_buffer_free(&text);
    return status;
}

annfeed_status af_catalog_load_v2(json_object *document, af_catalog *catalog, annfeed_error *error)
{
    json_object *keys = af_json_member(document, "metadata");
    if (!json_object_is_type(keys, json_type_object))
        return ANNFEED_OK;
    json_object_iter entry;
    json_object_object_foreachC(keys, entry)
    {
        catalog->exists = true;
        const char *end = strrchr(entry.key, '/');
        if (end && (strcmp(end, "/.zarray") == 0 || strcmp(end, "/.zgroup") == 0))
            AF_TRY(af_names_adopt(&catalog->paths,
                                  af_format("%.*s", (int)(end - entry.key), entry.key), error));
    }
    af_names_sort(&catalog->paths);
    return ANNFEED_OK;
}

void af_catalog_free(af_catalog *catalog)
{
    af_names_free(&catalog->paths);
    af_buffer_free(&catalog->root_text);
}

/* The position of the first path that does not come before `wanted`. */
static size_t search(const af_catalog *catalog, const char *wanted)
{
    size_t low = 0;
    for (size_t high = catalog->paths.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(catalog->paths.items[middle], wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

annfeed_status af_catalog_root(const af_catalog *catalog, json_object **document,
                               annfeed_error *error)
{
    return af_document_parse(af_buffer_bytes(&catalog->root_text), "zarr.json", document, error);
}

bool af_catalog_has(const af_catalog *catalog, const char *path)
{
    size_t at = search(catalog, path);
    return at < catalog->paths.count && strcmp(catalog->paths.items[at], path) == 0;
}

annfeed_status af_catalog_list(const af_catalog *catalog, const char *path, af_names *children,
                               annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    char *prefix;
    AF_TRY(AF_KEEP(prefix, af_format("%s%s", path, *path ? "/" : ""), error));
    const af_names *paths = &catalog->paths;
    for (size_t at = search(catalog, prefix);
         at < paths->count && af_starts_with(paths->items[at], prefix); at++) {
        const char *name = paths->items[at] + strlen(prefix);
        if (!strchr(name, '/'))
            AF_CHECK(af_names_add(children, name, error));
    }
done:
    free(prefix);
    return status;
}
