/* Builds JSON values. Each function takes over the value it is given, which may be NULL from a
 * failed allocation. */
#ifndef AF_ARRAY_JSON_H
#define AF_ARRAY_JSON_H

#include <json.h>

#include "base/names.h"

AF_MUST_USE annfeed_status af_json_set(json_object *object, const char *name, json_object *value,
                                       annfeed_error *error);
AF_MUST_USE annfeed_status af_json_push(json_object *list, json_object *value,
                                        annfeed_error *error);

/* NULL on failure. Bytes that are not UTF-8, as paths may hold, become U+FFFD. */
json_object *af_json_string(const char *text);
json_object *af_json_strings(const char *const *texts, size_t count);

/* An item of a list, or of NULL; "" if it is missing or no string. */
const char *af_json_text_at(json_object *list, size_t index);

/* Adds all the items so. */
AF_MUST_USE annfeed_status af_json_add_texts(json_object *list, af_names *texts,
                                             annfeed_error *error);

#endif
