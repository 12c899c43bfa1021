#include "array/json.h"

#include "base/utf8.h"

static annfeed_status fail_and_drop(json_object *value, annfeed_error *error)
{
    json_object_put(value);
    return af_fail_memory(error);
}

annfeed_status af_json_set(json_object *object, const char *name, json_object *value,
                           annfeed_error *error)
{
    bool added = object && value && json_object_object_add(object, name, value) == 0;
    return added ? ANNFEED_OK : fail_and_drop(value, error);
}

annfeed_status af_json_push(json_object *list, json_object *value, annfeed_error *error)
{
    bool added = list && value && json_object_array_add(list, value) == 0;
    return added ? ANNFEED_OK : fail_and_drop(value, error);
}

json_object *af_json_string(const char *text)
{
    static const uint8_t replacement[] = {0xef, 0xbf, 0xbd};
    char *clean = af_allocate(strlen(text) + 1, sizeof replacement);
    if (!clean)
        return NULL;
    char *end = clean;
    for (af_bytes rest = af_text_bytes(text); rest.size > 0;) {
        size_t valid = af_utf8_valid_size(rest);
        af_bytes part = {valid ? rest.data : replacement, valid ? valid : sizeof replacement};
        memcpy(end, part.data, part.size);
        end += part.size;
        size_t used = valid ? valid : 1;
        rest = (af_bytes){rest.data + used, rest.size - used};
    }
    json_object *value = json_object_new_string(clean);
    free(clean);
    return value;
}

json_object *af_json_strings(const char *const *texts, size_t count)
{
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        if (af_json_push(list, af_json_string(texts[i]), NULL) != ANNFEED_OK) {
            json_object_put(list);
            return NULL;
        }
    }
    return list;
}

json_object *af_json_member(json_object *object, const char *name)
{
    return json_object_object_get(object, name);
}

const char *af_json_text(json_object *value)
{
    return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

size_t af_json_length(json_object *list)
{
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : 0;
}

bool af_json_says(json_object *object, const char *name, const char *text)
{
    return strcmp(af_json_text(af_json_member(object, name)), text) == 0;
}

bool af_json_count(json_object *value, int64_t *count)
{
    if (!json_object_is_type(value, json_type_int))
        return false;
    *count = json_object_get_int64(value); /* which saturates */
    return *count >= 0 && *count < INT64_MAX;
}

bool af_json_counts(json_object *list, int length, int64_t *counts)
{
    if (!json_object_is_type(list, json_type_array) || af_json_length(list) != (size_t)length)
        return false;
    for (int i = 0; i < length; i++) {
        if (!af_json_count(json_object_array_get_idx(list, (size_t)i), &counts[i]))
            return false;
    }
    return true;
}

const char *af_json_show(json_object *value)
{
    const char *text = json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE);
    return text ? text : "?";
}

const char *af_json_text_at(json_object *list, size_t index)
{
    return index < af_json_length(list) ? af_json_text(json_object_array_get_idx(list, index)) : "";
}

int64_t af_json_find_text(json_object *list, const char *text)
{
    for (size_t i = 0; i < af_json_length(list); i++) {
        if (strcmp(af_json_text_at(list, i), text) == 0)
            return (int64_t)i;
    }
    return -1;
}

annfeed_status af_json_add_texts(json_object *list, af_names *texts, annfeed_error *error)
{
    for (size_t i = 0; i < af_json_length(list); i++)
        AF_TRY(af_names_add(texts, af_json_text_at(list, i), error));
    return ANNFEED_OK;
}
