#include "array/json.h"

#include "base/memory.h"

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

/* The size of the UTF-8 character that starts the string, or 0 if it starts with none. */
static size_t character_size(const uint8_t *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] >= 0xf8)
        return 0;
    size_t size = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    uint32_t code = text[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[size] && code <= 0x10ffff && !is_surrogate ? size : 0;
}

json_object *af_json_string(const char *text)
{
    static const uint8_t replacement[] = {0xef, 0xbf, 0xbd};
    char *clean = af_allocate(strlen(text) + 1, sizeof replacement);
    if (!clean)
        return NULL;
    char *end = clean;
    for (const uint8_t *at = (const uint8_t *)text; *at;) {
        size_t size = character_size(at);
        af_bytes character = {size ? at : replacement, size ? size : sizeof replacement};
        memcpy(end, character.data, character.size);
        end += character.size;
        at += size ? size : 1;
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
