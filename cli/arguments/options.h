/* Parses a command's arguments, and prints its help, from one table of options. */
#ifndef CLI_ARGUMENTS_OPTIONS_H
#define CLI_ARGUMENTS_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "annfeed/file.h"
#include "annfeed/gene_file.h"
#include "arguments/command.h"
#include "arguments/paths.h"

/* The values of an option that may be repeated. The caller frees `items`. */
typedef struct {
    const char **items;
    size_t count;
} cli_list;

void cli_list_add(cli_list *list, const char *value);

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
    void (*parse)(const char *name, const char *value, void *into); /* may CLI_REFUSE */
    void *into;
    const char *short_name;
} cli_option;

/* Takes KEY=VALUE, or "" for no option, into a cli_list. */
void cli_parse_storage_option(const char *name, const char *value, void *list);

/* The list lasts as long as the program. */
cli_option cli_allow_files_option(annfeed_folders *folders);

/* For --genes: says what it took, or ends the program. */
annfeed_gene_file *cli_read_gene_file(const char *path, const char *column);

bool cli_is_help(const char *argument);
bool cli_is_same_file(const char *a, const char *b);

/* Complains, points to the help of the command that cli_parse was given, and ends the program. */
#define CLI_REFUSE(...) (cli_complain(__VA_ARGS__), cli_wrong_usage())
_Noreturn void cli_wrong_usage(void);

/* Fills the options' destinations, and gathers the paths with the options that every command has
 * for them. It ends the program after showing the help, or on wrong usage. */
cli_paths cli_parse(const cli_command *command, const cli_option *options, char **arguments);

#endif
