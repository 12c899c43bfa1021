/* Parses a command's arguments, and prints its help, from one table of options. */
#ifndef CLI_ARGUMENTS_OPTIONS_H
#define CLI_ARGUMENTS_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "annfeed/file.h"
#include "arguments/command.h"

/* The values of an option that may be repeated. The caller frees `items`. */
typedef struct {
    const char **items;
    size_t count;
} cli_list;

/* Exactly one destination is set. What it holds beforehand is the default. */
typedef struct {
    const char *name;       /* with its dashes; NULL ends the table */
    const char *value_name; /* NULL for a flag */
    const char *help;
    bool *flag;
    const char **text;
    int64_t *count; /* from 1 to `most` */
    int64_t most;
    cli_list *list;
    bool (*parse)(const char *name, const char *value, void *into); /* complains when it fails */
    void *into;
    const char *short_name;
} cli_option;

typedef struct {
    const char *const *items;
    size_t count;
} cli_paths;

/* The list lasts as long as the program. */
cli_option cli_allow_files_option(annfeed_folders *folders);

bool cli_is_help(const char *argument);

/* Points to the command's help, after a complaint. */
cli_exit cli_wrong_usage(const cli_command *command);

/* Fills the options' destinations, and gathers the paths at the front of `arguments`. Returns
 * false, with `*result` set, when the command should end: after its help, or on wrong usage. */
bool cli_parse(const cli_command *command, const cli_option *options, char **arguments,
               cli_paths *paths, cli_exit *result);

#endif
