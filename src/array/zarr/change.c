#include "array/zarr/change.h"

#include <inttypes.h>
#include <stdio.h>

#include "array/json.h"
#include "array/zarr/writer.h"

af_change_folder af_change_folder_of(const af_change *change)
{
    af_change_folder folder;
    (void)snprintf(folder.text, sizeof folder.text,
                   AF_WORK_FOLDER "/" AF_CHANGE_PREFIX "%016" PRIx64, change->number);
    return folder;
}

annfeed_status af_change_read(json_object *attributes, af_change *change, annfeed_error *error)
{
    json_object *note = af_json_member(attributes, AF_CHANGE_NOTE);
    if (!note)
        return ANNFEED_OK;
    change->number = json_object_get_uint64(af_json_member(note, "number"));
    change->group = af_json_says(note, "group", "obs") ? "obs" : "obsm";
    change->replaces = json_object_get_boolean(af_json_member(note, "replaces"));
    change->was_listed = json_object_get_boolean(af_json_member(note, "was_listed"));
    AF_TRY(af_json_add_texts(af_json_member(note, "names"), &change->names, error));
    /* The names become paths that a writer replaces. */
    bool is_sound = af_json_says(note, "group", change->group);
    for (size_t i = 0; i < change->names.count; i++)
        is_sound &= af_zarr_check_name(change->names.items[i], NULL) == ANNFEED_OK;
    return is_sound ? ANNFEED_OK
                    : af_fail(error, ANNFEED_ERROR_CORRUPT,
                              "its attribute \"" AF_CHANGE_NOTE
                              "\" is damaged or from a later version of annfeed");
}

annfeed_status af_change_write(const af_change *change, json_object *attributes,
                               annfeed_error *error)
{
    json_object *note = json_object_new_object();
    AF_TRY(af_json_set(attributes, AF_CHANGE_NOTE, note, error));
    AF_TRY(af_json_set(note, "number", json_object_new_uint64(change->number), error));
    AF_TRY(af_json_set(note, "group", af_json_string(change->group), error));
    AF_TRY(af_json_set(note, "replaces", json_object_new_boolean(change->replaces), error));
    AF_TRY(af_json_set(note, "was_listed", json_object_new_boolean(change->was_listed), error));
    const af_names *names = &change->names;
    return af_json_set(note, "names",
                       af_json_strings((const char *const *)names->items, names->count), error);
}

void af_change_free(af_change *change)
{
    af_names_free(&change->names);
    *change = (af_change){0};
}

/* What follows "dataset_N/GROUP" in the path; NULL if it does not begin so. */
static const char *after_group(const af_change *change, const char *path)
{
    const char *slash = strchr(path, '/');
    bool lies_in = change->group && slash && af_starts_with(path, "dataset_") &&
                   af_lies_in(slash + 1, change->group);
    return lies_in ? slash + 1 + strlen(change->group) : NULL;
}

bool af_change_is_group(const af_change *change, const char *path)
{
    const char *rest = after_group(change, path);
    return rest && (!*rest || strcmp(rest, "/zarr.json") == 0);
}

bool af_change_has_path(const af_change *change, const char *path)
{
    const char *rest = after_group(change, path);
    for (size_t i = 0; rest && *rest && i < change->names.count; i++) {
        if (af_lies_in(rest + 1, change->names.items[i]))
            return true;
    }
    return false;
}

bool af_is_marked_by_change(json_object *document)
{
    json_object *ours = af_json_member(af_json_member(document, "attributes"), "annfeed");
    return af_json_member(ours, AF_CHANGE_MARK) != NULL;
}
