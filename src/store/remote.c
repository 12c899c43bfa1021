#include "store/remote.h"

#include "store/request.h"

static annfeed_status ask(af_store *base, const char *verb, annfeed_request request,
                          af_reply *reply, annfeed_error *error)
{
    const annfeed_store *store = (const annfeed_store *)base;
    return af_in_context(af_request_run(&store->table, store->context, &request, reply, error),
                         error, "cannot %s %s", verb, *request.key ? request.key : "it");
}

static annfeed_status find_with_tail(af_object *object, uint64_t size, af_buffer *tail,
                                     annfeed_error *error)
{
    af_reply reply = {.bytes = tail};
    AF_TRY(ask(object->store, "look up",
               (annfeed_request){ANNFEED_REQUEST_FIND, object->key, .size = size}, &reply, error));
    object->exists = reply.exists;
    object->size = reply.exists ? reply.size : 0;
    object->version = reply.exists ? reply.version : 0;
    return ANNFEED_OK;
}

static annfeed_status find(af_object *object, annfeed_error *error)
{
    return find_with_tail(object, 0, NULL, error);
}

static annfeed_status read_range(const af_object *object, uint64_t offset, size_t size,
                                 void *target, bool *was_slow, annfeed_error *error)
{
    af_reply reply = {.target = target};
    annfeed_request request = {ANNFEED_REQUEST_READ, object->key, offset, size,
                               .version = object->version};
    *was_slow = true;
    AF_TRY(ask(object->store, "read", request, &reply, error));
    if (!reply.exists || reply.version != object->version)
        return af_object_fail_changed(object, error);
    if (reply.byte_count != size)
        return af_fail(error, ANNFEED_ERROR_IO,
                       "cannot read %s: the store gave %zu bytes for a range of %zu; check that it "
                       "serves ranges",
                       object->key, reply.byte_count, size);
    return ANNFEED_OK;
}

static annfeed_status list(af_store *store, const char *prefix, af_names *children,
                           annfeed_error *error)
{
    if (store->cannot_list)
        return af_fail(error, ANNFEED_ERROR_FORMAT,
                       "this store cannot be listed, and its root does not list what it holds; "
                       "run zarr.consolidate_metadata on it before serving it");
    af_buffer names = {0};
    annfeed_status status;
    AF_CHECK(ask(store, "list", (annfeed_request){ANNFEED_REQUEST_LIST, .key = prefix},
                 &(af_reply){.bytes = &names}, error));
    AF_CHECK(af_buffer_append(&names, "", 1, error));
    for (size_t at = 0; at < names.size; at += strlen((const char *)names.data + at) + 1) {
        if (names.data[at] != '\0')
            AF_CHECK(af_names_add(children, (const char *)names.data + at, error));
    }
done:
    af_buffer_free(&names);
    return status;
}

annfeed_status af_remote_put(annfeed_store *store, const char *key, const char *file,
                             const af_object *replaced, annfeed_error *error)
{
    annfeed_request request = {ANNFEED_REQUEST_PUT, key, .file = file};
    if (replaced) {
        request.condition = replaced->exists ? ANNFEED_PUT_IF_VERSION : ANNFEED_PUT_IF_ABSENT;
        request.version = replaced->version;
    }
    return ask(&store->base, "write", request, &(af_reply){0}, error);
}

annfeed_status af_remote_remove(annfeed_store *store, const char *key, annfeed_error *error)
{
    return ask(&store->base, "delete", (annfeed_request){ANNFEED_REQUEST_REMOVE, .key = key},
               &(af_reply){0}, error);
}

annfeed_status af_remote_survey(annfeed_store *store, const char *key, bool *can_tell,
                                uint64_t *version, annfeed_error *error)
{
    af_reply reply = {0};
    AF_TRY(ask(&store->base, "list", (annfeed_request){ANNFEED_REQUEST_SURVEY, .key = key}, &reply,
               error));
    *can_tell = reply.exists;
    *version = reply.exists ? reply.version : 0;
    return ANNFEED_OK;
}

static void destroy(af_store *base)
{
    annfeed_store *store = (annfeed_store *)base;
    if (store->table.release)
        store->table.release(store->context);
    free(store->name);
    free(store);
}

annfeed_status annfeed_store_create(const char *name, const annfeed_store_table *table,
                                    void *context, annfeed_store **store, annfeed_error *error)
{
    static const af_store_table functions = {.find = find,
                                             .find_with_tail = find_with_tail,
                                             .read = read_range,
                                             .list = list,
                                             .destroy = destroy};
    *store = NULL;
    if (!name || !table || !table->submit)
        return af_fail(error, ANNFEED_ERROR_ARGUMENT, "a store needs a name and a submit function");
    annfeed_store *self;
    AF_TRY(AF_NEW(self, 1, error));
    *self = (annfeed_store){{&functions, .is_remote = true, .cannot_list = !table->can_list},
                            af_copy_string(name),
                            *table,
                            context};
    if (!self->name) {
        free(self);
        return af_fail_memory(error);
    }
    *store = self;
    return ANNFEED_OK;
}

void annfeed_store_free(annfeed_store *store)
{
    af_store_release(store ? &store->base : NULL);
}
