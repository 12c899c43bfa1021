/* Builds and reads JSON values. */
#ifndef AF_ARRAY_JSON_H
#define AF_ARRAY_JSON_H

#include <json.h>

#include "base/names.h"

/* These take over the value, which may be NULL from a failed allocation. */
AF_MUST_USE annfeed_status af_json_set(json_object *object, const char *name, json_object *value,
                                       annfeed_error *error);
AF_MUST_USE annfeed_status af_json_push(json_object *list, json_object *value,
                                        annfeed_error *error);

/* NULL on failure. Bytes that are not UTF-8, as paths may hold, become U+FFFD. */
json_object *af_json_string(const char *text);
json_object *af_json_strings(const char *const *texts, size_t count);

/* These accept any value and NULL, and give NULL, "" or 0 for what is missing or of another
 * type. */
json_object *af_json_member(json_object *object, const char *name);
const char *af_json_text(json_object *value);
size_t af_json_length(json_object *list);

bool af_json_says(json_object *object, const char *name, const char *text);

/* False unless the value is a whole number from 0 to below INT64_MAX. */
bool af_json_count(json_object *value, int64_t *count);

/* False unless the value is a list of exactly `length` such numbers. */
bool af_json_counts(json_object *list, int length, int64_t *counts);

/* Compact JSON for messages, borrowed from the value. */
const char *af_json_show(json_object *value);

/* An item of a list, or of NULL; "" if it is missing or no string. */
const char *af_json_text_at(json_object *list, size_t index);

/* The place of that text in a list, or in NULL; -1 if it has none. */
int64_t af_json_find_text(json_object *list, const char *text);

/* Adds each item as af_json_text_at gives it. */
AF_MUST_USE annfeed_status af_json_add_texts(json_object *list, af_names *texts,
                                             annfeed_error *error);

#endif
