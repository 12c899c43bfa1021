#include "output/json.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "output/text.h"

static void print_quoted(const char *text, size_t size)
{
    putchar('"');
    for (size_t at = 0; at < size;) {
        cli_character character = cli_first_character(text + at, size - at);
        if (!character.printable)
            printf("\\u%04" PRIx32, character.valid ? character.code : 0xfffd);
        else if (character.code == '"' || character.code == '\\')
            printf("\\%c", text[at]);
        else
            fwrite(text + at, 1, character.size, stdout);
        at += character.size;
    }
    putchar('"');
}

static void begin_value(cli_json *json, const char *key)
{
    if (json->depth > 0)
        printf("%s\n%*s", json->after_value ? "," : "", 2 * json->depth, "");
    if (key)
        printf("\"%s\": ", key);
    json->after_value = true;
}

void cli_json_open(cli_json *json, const char *key, char bracket)
{
    begin_value(json, key);
    putchar(bracket);
    json->depth++;
    json->after_value = false;
}

void cli_json_close(cli_json *json, char bracket)
{
    json->depth--;
    if (json->after_value)
        printf("\n%*s", 2 * json->depth, "");
    printf("%c%s", bracket, json->depth == 0 ? "\n" : "");
    json->after_value = true;
}

void cli_json_literal(cli_json *json, const char *key, const char *text)
{
    begin_value(json, key);
    fputs(text, stdout);
}

void cli_json_bool(cli_json *json, const char *key, bool value)
{
    cli_json_literal(json, key, value ? "true" : "false");
}

void cli_json_integer(cli_json *json, const char *key, int64_t value)
{
    cli_json_literal(json, key, cli_format("%" PRId64, value).text);
}

void cli_json_real(cli_json *json, const char *key, double value)
{
    cli_json_literal(json, key, isfinite(value) ? cli_format("%.17g", value).text : "null");
}

void cli_json_string(cli_json *json, const char *key, const char *value)
{
    if (value)
        cli_json_sized_string(json, key, value, strlen(value));
    else
        cli_json_literal(json, key, "null");
}

void cli_json_sized_string(cli_json *json, const char *key, const char *value, size_t size)
{
    begin_value(json, key);
    print_quoted(value, size);
}
