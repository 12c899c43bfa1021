#include "array/zarr/catalog.h"

#include <ctype.h>

#include "base/arithmetic.h"

typedef struct {
    char *path;
    size_t name_at; /* where the last part of the path starts */
} catalog_entry;

struct af_catalog {
    af_buffer root_text; /* the root's document with the list of nodes cut out */
    af_buffer entries;   /* by parent, then name, so that a group's children are neighbours */
};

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

static catalog_entry entry_for(char *path)
{
    const char *slash = strrchr(path, '/');
    return (catalog_entry){path, slash ? (size_t)(slash + 1 - path) : 0};
}

static catalog_entry *entries_of(const af_catalog *catalog)
{
    return (catalog_entry *)catalog->entries.data;
}

static size_t entry_count(const af_catalog *catalog)
{
    return catalog->entries.size / sizeof(catalog_entry);
}

static int compare_parents(const catalog_entry *a, const catalog_entry *b)
{
    if (a->name_at != b->name_at)
        return a->name_at < b->name_at ? -1 : 1;
    return memcmp(a->path, b->path, a->name_at);
}

static int compare_entries(const void *first, const void *second)
{
    const catalog_entry *a = first;
    const catalog_entry *b = second;
    int order = compare_parents(a, b);
    return order != 0 ? order : strcmp(a->path + a->name_at, b->path + b->name_at);
}

static annfeed_status add_entry(af_catalog *catalog, json_tokener *parser,
                                const member_walk *member, annfeed_error *error)
{
    json_tokener_reset(parser);
    json_object *name =
        json_tokener_parse_ex(parser, (const char *)member->name.data, (int)member->name.size);
    char *path = af_copy_string(af_json_text(name));
    json_object_put(name);
    if (!path)
        return af_fail_memory(error);
    catalog_entry entry = entry_for(path);
    annfeed_status status = path[entry.name_at] == '\0'
                                ? fail_malformed(error)
                                : af_buffer_append(&catalog->entries, &entry, sizeof entry, error);
    if (status != ANNFEED_OK)
        free(path);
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
    size_t count = entry_count(catalog);
    if (count > 1)
        qsort(entries_of(catalog), count, sizeof(catalog_entry), compare_entries);
    for (size_t i = 1; i < count; i++) {
        if (compare_entries(entries_of(catalog) + i - 1, entries_of(catalog) + i) == 0)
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

annfeed_status af_catalog_load(const af_object *root, af_catalog **catalog, annfeed_error *error)
{
    *catalog = NULL;
    annfeed_status status;
    json_object *document = NULL;
    af_buffer text = {0};
    af_catalog *loaded;
    AF_TRY(AF_NEW(loaded, 1, error));
    AF_CHECK(af_document_read(root, &text, error));
    af_bytes nodes = af_buffer_bytes(&text);
    bool has_nodes = enter(&nodes, "\"consolidated_metadata\"") && enter(&nodes, "\"metadata\"");
    if (has_nodes)
        AF_CHECK(keep_root(loaded, &text, nodes, error));
    AF_CHECK(af_document_parse(af_buffer_bytes(has_nodes ? &loaded->root_text : &text), root->key,
                               &document, error));
    if (af_json_says(af_json_member(document, "consolidated_metadata"), "kind", "inline")) {
        AF_CHECK(has_nodes ? index_nodes(loaded, nodes, error) : fail_malformed(error));
        *catalog = loaded;
        loaded = NULL;
    }
done:
    json_object_put(document);
    af_buffer_free(&text);
    af_catalog_free(loaded);
    return status;
}

void af_catalog_free(af_catalog *catalog)
{
    if (!catalog)
        return;
    for (size_t i = 0; i < entry_count(catalog); i++)
        free(entries_of(catalog)[i].path);
    af_buffer_free(&catalog->entries);
    af_buffer_free(&catalog->root_text);
    free(catalog);
}

/* The position of the first entry that does not come before `wanted`. */
static size_t search(const af_catalog *catalog, const catalog_entry *wanted)
{
    size_t low = 0;
    for (size_t high = entry_count(catalog); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_entries(entries_of(catalog) + middle, wanted) < 0)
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
    catalog_entry wanted = entry_for((char *)path);
    size_t at = search(catalog, &wanted);
    return at < entry_count(catalog) && compare_entries(entries_of(catalog) + at, &wanted) == 0;
}

annfeed_status af_catalog_list(const af_catalog *catalog, const char *path, af_names *children,
                               annfeed_error *error)
{
    annfeed_status status = ANNFEED_OK;
    char *prefix;
    AF_TRY(AF_KEEP(prefix, af_format("%s%s", path, *path ? "/" : ""), error));
    catalog_entry first = entry_for(prefix);
    for (size_t at = search(catalog, &first); at < entry_count(catalog); at++) {
        const catalog_entry *entry = entries_of(catalog) + at;
        if (compare_parents(entry, &first) != 0)
            break;
        AF_CHECK(af_names_add(children, entry->path + entry->name_at, error));
    }
done:
    free(prefix);
    return status;
}
