#include "array/zarr/document.h"

#include <ctype.h>

#include "base/arithmetic.h"
#include "base/random.h"

#define USUAL_BYTES (256 * AF_KIB)
#define MAX_PARSED_BYTES (16 * AF_MIB)

enum {
    MAX_DEPTH = 128,
    MAX_CONTAINERS = 250000, /* json-c takes nearly 1 KiB for each "{}" */
};

static annfeed_status fail_too_large(const char *name, annfeed_error *error)
{
    return af_fail(error, ANNFEED_ERROR_FORMAT,
                   "%s is too large or too deeply nested for metadata; store large values as "
                   "arrays, not as attributes",
                   name);
}

annfeed_status af_document_read(const af_object *object, af_buffer *text, annfeed_error *error)
{
    if (object->size > AF_MAX_ROOT_BYTES)
        return fail_too_large(object->key, error);
    return af_object_read_into(object, 0, object->size, text, NULL, error);
}

bool af_document_is_small_enough(af_bytes text)
{
    if (text.size > MAX_PARSED_BYTES)
        return false;
    size_t containers = 0;
    for (size_t i = 0; i < text.size; i++)
        containers += text.data[i] == '{' || text.data[i] == '[';
    return containers <= MAX_CONTAINERS;
}

annfeed_status af_document_parse(af_bytes text, const char *name, json_object **document,
                                 annfeed_error *error)
{
    *document = NULL;
    if (!af_document_is_small_enough(text))
        return fail_too_large(name, error);
    json_tokener *parser;
    AF_TRY(AF_KEEP(parser, json_tokener_new_ex(MAX_DEPTH), error));
    json_object *value = json_tokener_parse_ex(parser, (const char *)text.data, (int)text.size);
    enum json_tokener_error fault = json_tokener_get_error(parser);
    size_t end = json_tokener_get_parse_end(parser);
    json_tokener_free(parser);
    while (end < text.size && isspace(text.data[end]))
        end++;
    if (json_object_is_type(value, json_type_object) && end == text.size) {
        *document = value;
        return ANNFEED_OK;
    }
    json_object_put(value);
    if (fault == json_tokener_error_depth)
        return fail_too_large(name, error);
    const char *cause = fault == json_tokener_continue  ? "it ends too soon"
                        : fault == json_tokener_success ? "not one object"
                                                        : json_tokener_error_desc(fault);
    return af_fail(error, ANNFEED_ERROR_CORRUPT, "%s is not valid JSON (%s, at byte %zu)", name,
                   cause, end);
}

typedef struct {
    af_store *store;
    char *key;
} document_request;

/* Gives the af_object, followed by its text. */
static annfeed_status fetch(void *context, af_buffer *contents, annfeed_error *error)
{
    const document_request *request = context;
    annfeed_status status;
    af_object object;
    af_buffer text = {0};
    AF_CHECK(
        af_store_find_tail(request->store, request->key, USUAL_BYTES, &object, &text, NULL, error));
    if (object.exists && text.size < object.size)
        AF_CHECK(af_document_read(&object, &text, error));
    AF_CHECK(af_buffer_append(contents, &object, sizeof object, error));
    status = af_buffer_append(contents, text.data, text.size, error);
done:
    af_buffer_free(&text);
    return status;
}

annfeed_status af_document_load_through(af_cache_owner *cache, af_store *store, const char *path,
                                        const char *name, af_object *object, json_object **document,
                                        annfeed_error *error)
{
    annfeed_status status;
    af_buffer own = {0};
    af_cache_entry *held = NULL;
    document_request request = {.store = store};
    if (document)
        *document = NULL;
    AF_TRY(AF_KEEP(request.key, af_path_join(path, name), error));
    AF_CHECK(cache ? af_cache_get(cache, af_hash(0, af_text_bytes(request.key)), fetch, &request,
                                  &held, error)
                   : fetch(&request, &own, error));
    af_bytes found = held ? af_cache_contents(held) : af_buffer_bytes(&own);
    memcpy(object, found.data, sizeof *object);
    if (object->exists && document)
        status =
            af_document_parse((af_bytes){found.data + sizeof *object, found.size - sizeof *object},
                              name, document, error);
done:
    af_cache_release(held);
    af_buffer_free(&own);
    free(request.key);
    return status;
}

annfeed_status af_document_load(af_store *store, const char *path, const char *name,
                                af_object *object, json_object **document, annfeed_error *error)
{
    return af_document_load_through(NULL, store, path, name, object, document, error);
}

annfeed_status af_visit_nodes(af_store *store, const char *parent, const char *name,
                              af_node_visitor *visit, void *context, annfeed_error *error)
{
    if (strcmp(name, "zarr.json") == 0)
        return ANNFEED_OK;
    annfeed_status status;
    af_object source;
    json_object *document = NULL;
    af_names children = {0};
    char *path;
    AF_TRY(AF_KEEP(path, af_path_join(parent, name), error));
    AF_CHECK(af_in_context(af_document_load(store, path, "zarr.json", &source, &document, error),
                           error, "%s", *path ? path : "its root"));
    if (document)
        AF_CHECK(visit(context, path, document, error));
    if (af_json_says(document, "node_type", "group"))
        AF_CHECK(af_store_list(store, path, &children, error));
    for (size_t i = 0; i < children.count; i++)
        AF_CHECK(af_visit_nodes(store, path, children.items[i], visit, context, error));
done:
    af_names_free(&children);
    json_object_put(document);
    free(path);
    return status;
}
