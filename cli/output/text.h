/* Text for people. What comes from a file may hold anything, and is printed only through here. */
#ifndef CLI_OUTPUT_TEXT_H
#define CLI_OUTPUT_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "annfeed/common.h"

#define CLI_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

typedef enum {
    CLI_SUCCESS = 0,
    CLI_FAILURE = 1,
    CLI_WRONG_USAGE = 2,
} cli_exit;

/* Ends the program if an allocation failed, else returns it. */
void *cli_allocated(void *memory);

/* The same for memory that is needed until the program ends. */
void *cli_lasting(void *memory);

/* A new string, to be freed. */
char *cli_vformat(const char *format, va_list arguments) CLI_PRINTF(1, 0);

/* Prints "annfeed: " and the message on stderr. */
void cli_complain(const char *format, ...) CLI_PRINTF(1, 2);

/* Ends the program with that status, or with a failure if the output could not be written. */
_Noreturn void cli_finish(cli_exit result);

/* Complains, and ends the program with a failure. */
#define CLI_FAIL(...) (cli_complain(__VA_ARGS__), cli_finish(CLI_FAILURE))

/* Ends the program with the error of a call that failed. */
void cli_require(annfeed_status status, const annfeed_error *error);

typedef struct {
    uint32_t code;  /* the code point, or the offending byte */
    size_t size;    /* in bytes */
    bool valid;     /* well-formed UTF-8 */
    bool printable; /* valid, and can neither command a terminal nor reorder the line */
} cli_character;

/* The first character of some text that is not empty. */
cli_character cli_first_character(const char *text, size_t size);

/* Prints text with all that is not printable escaped, and returns the columns it takes. With a
 * NULL stream it only measures. */
size_t cli_print_escaped(FILE *stream, const char *text);

/* Returned by value, so that it can be an argument of printf. */
typedef struct {
    char text[160];
} cli_figure;

cli_figure cli_format(const char *format, ...) CLI_PRINTF(1, 2);
cli_figure cli_count(int64_t count);    /* "1,234,567" */
cli_figure cli_bytes(int64_t bytes);    /* "1.2 GB" */
cli_figure cli_seconds(double seconds); /* "12 ms", "3.45 s", "2.5 h" */

#endif
