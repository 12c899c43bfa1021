/* Writes one indented JSON document to stdout as it goes. The output is valid UTF-8 and safe for a
 * terminal whatever the strings hold. `key` is NULL for the document and inside arrays. */
#ifndef CLI_OUTPUT_JSON_H
#define CLI_OUTPUT_JSON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts as zero. */
typedef struct {
    int depth;
    bool after_value;
} cli_json;

/* `bracket` is '{' or '[' to open, and its partner to close. */
void cli_json_open(cli_json *json, const char *key, char bracket);
void cli_json_close(cli_json *json, char bracket);

/* Writes `text` as it is: a number, true, false or null. */
void cli_json_literal(cli_json *json, const char *key, const char *text);

void cli_json_bool(cli_json *json, const char *key, bool value);
void cli_json_integer(cli_json *json, const char *key, int64_t value);
void cli_json_real(cli_json *json, const char *key, double value);        /* null unless finite */
void cli_json_string(cli_json *json, const char *key, const char *value); /* null for NULL */
void cli_json_sized_string(cli_json *json, const char *key, const char *value, size_t size);

#endif
