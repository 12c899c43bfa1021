/* A collection's store as it will be once a committed change is in place. What the change has is
 * read from its own folder. */
#include <stdio.h>

#include "array/zarr/change.h"

typedef struct {
    af_store base;
    af_store *inner;
    af_change change;
} changed_store;

/* With room for a key that is too long, so that the inner store can refuse it. */
typedef struct {
    char text[sizeof(af_change_folder) + AF_MAX_KEY];
} inner_key;

static inner_key staged(const changed_store *self, const char *key)
{
    inner_key result;
    (void)snprintf(result.text, sizeof result.text, "%s/%s",
                   af_change_folder_of(&self->change).text, key);
    return result;
}

static bool is_staged(const changed_store *self, const char *key)
{
    return af_change_is_group(&self->change, key) || af_change_has_path(&self->change, key);
}

static annfeed_status find(af_object *object, annfeed_error *error)
{
    changed_store *self = (changed_store *)object->store;
    af_object found;
    bool is_new = is_staged(self, object->key);
    AF_TRY(af_store_find(self->inner, is_new ? staged(self, object->key).text : object->key, &found,
                         error));
    memcpy(found.key, object->key, sizeof found.key);
    found.store = &self->base;
    *object = found;
    return ANNFEED_OK;
}

static annfeed_status read_range(const af_object *object, uint64_t offset, size_t size,
                                 void *target, bool *was_slow, annfeed_error *error)
{
    const changed_store *self = (const changed_store *)object->store;
    af_object inner = *object;
    inner.store = self->inner;
    if (is_staged(self, object->key))
        memcpy(inner.key, staged(self, object->key).text, sizeof inner.key);
    return self->inner->table->read(&inner, offset, size, target, was_slow, error);
}

static annfeed_status list(af_store *store, const char *prefix, af_names *children,
                           annfeed_error *error)
{
    const changed_store *self = (const changed_store *)store;
    bool is_new = af_change_has_path(&self->change, prefix);
    AF_TRY(
        af_store_list(self->inner, is_new ? staged(self, prefix).text : prefix, children, error));
    for (size_t i = 0; af_change_is_group(&self->change, prefix) && i < self->change.names.count;
         i++)
        AF_TRY(af_names_include(children, self->change.names.items[i], error));
    return ANNFEED_OK;
}

static void destroy(af_store *store)
{
    changed_store *self = (changed_store *)store;
    af_store_release(self->inner);
    af_change_free(&self->change);
    free(self);
}

annfeed_status af_show_change(json_object *attributes, af_store **store, bool *is_changed,
                              annfeed_error *error)
{
    static const af_store_table table = {find, .read = read_range, .list = list,
                                         .destroy = destroy};
    *is_changed = af_json_member(attributes, AF_CHANGE_NOTE) != NULL;
    if (!*is_changed)
        return ANNFEED_OK;
    changed_store *self;
    AF_TRY(AF_NEW(self, 1, error));
    af_store *inner = self->inner = *store;
    self->base = (af_store){&table, .root = inner->root, .is_remote = inner->is_remote,
                            .cannot_list = inner->cannot_list, .is_archive = inner->is_archive};
    *store = &self->base;
    return af_change_read(attributes, &self->change, error);
}
