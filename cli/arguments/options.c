#include "arguments/options.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "arguments/path_file.h"
#include "arguments/quantity.h"
#include "output/grid.h"
#include "output/text.h"

static const cli_command *running;

bool cli_is_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

bool cli_is_same_file(const char *a, const char *b)
{
    char first_path[PATH_MAX];
    char second_path[PATH_MAX];
    struct stat first;
    struct stat second;
    /* By name first, as a FUSE mount may give one file two numbers. */
    if (strcmp(a, b) == 0 || (realpath(a, first_path) && realpath(b, second_path) &&
                              strcmp(first_path, second_path) == 0))
        return true;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static bool asks_for_help(char **arguments)
{
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++)
        if (cli_is_help(*arguments))
            return true;
    return false;
}

static void print_help(const cli_command *command, const cli_option *options)
{
    printf("usage: annfeed %s [OPTION...] PATH...\n\n%s\n\noptions:\n", command->name,
           command->description);
    cli_grid grid = {.alignment = "ll"};
    for (const cli_option *option = options; option->name; option++) {
        cli_grid_add(&grid, "%s%s%s %s", option->short_name ? option->short_name : "",
                     option->short_name ? ", " : "", option->name,
                     option->value_name ? option->value_name : "");
        if (option->count && *option->count)
            cli_grid_add(&grid, "%s (default: %" PRId64 ")", option->help, *option->count);
        else if (option->text && *option->text)
            cli_grid_add(&grid, "%s (default: %s)", option->help, *option->text);
        else
            cli_grid_add(&grid, "%s", option->help);
    }
    cli_grid_add_pair(&grid, "-h, --help", "show this help");
    cli_grid_flush(&grid);
}

static void set_count(const cli_option *option, const char *value)
{
    uint64_t number = 0;
    if (!cli_read_whole_number(value, &number) || number < 1 || number > (uint64_t)option->most)
        CLI_REFUSE("%s takes a whole number from 1 to %" PRId64 ", not '%s'", option->name,
                   option->most, value);
    *option->count = (int64_t)number;
}

void cli_list_add(cli_list *list, const char *value)
{
    bool is_full = (list->count & (list->count - 1)) == 0; /* the room doubles */
    if (is_full)
        list->items =
            cli_allocated(realloc(list->items, (2 * list->count + 1) * sizeof *list->items));
    list->items[list->count++] = value;
}

void cli_parse_storage_option(const char *name, const char *value, void *list)
{
    /* The value is not shown, since it may be a secret. */
    if (*value != '\0' && (*value == '=' || !strchr(value, '=')))
        CLI_REFUSE("%s takes KEY=VALUE, as in skip_signature=true", name);
    cli_list_add(list, value);
}

static void add_paths_from(const char *name, const char *file, void *paths)
{
    (void)name;
    cli_add_paths_from(file, paths);
}

static void add_folder(const char *name, const char *value, void *into)
{
    (void)name;
    static cli_list list;
    cli_list_add(&list, value);
    *(annfeed_folders *)into = (annfeed_folders){list.items, list.count};
}

cli_option cli_allow_files_option(annfeed_folders *folders)
{
    return (cli_option){"--allow-files", "DIR",
                        "a folder that inputs may take values from; repeatable",
                        .parse = add_folder, .into = folders};
}

static void set_option(const cli_option *option, const char *value)
{
    if (option->flag ? value != NULL : value == NULL)
        CLI_REFUSE("%s %s", option->name, value ? "takes no value" : "needs a value");
    if (option->flag)
        *option->flag = true;
    else if (option->text)
        *option->text = value;
    else if (option->list)
        cli_list_add(option->list, value);
    else if (option->parse)
        option->parse(option->name, value, option->into);
    else
        set_count(option, value);
}

static bool is_name(const char *name, const char *word, size_t length)
{
    return name && strncmp(name, word, length) == 0 && name[length] == '\0';
}

/* Takes "--name", "--name=value" or "--name value", and returns the last word that it used. */
static char **take_option(const cli_option *option, char **cursor)
{
    const char *word = *cursor;
    size_t length = strcspn(word, "=");
    for (; option->name; option++) {
        if (!is_name(option->name, word, length) && !is_name(option->short_name, word, length))
            continue;
        if (word[length] == '=')
            set_option(option, word + length + 1);
        else
            set_option(option, !option->flag && cursor[1] ? *++cursor : NULL);
        return cursor;
    }
    CLI_REFUSE("'%.*s' is not an option", (int)length, word);
}

void cli_wrong_usage(void)
{
    fprintf(stderr, "See 'annfeed %s --help'.\n", running->name);
    cli_finish(CLI_WRONG_USAGE);
}

static cli_option *joined(const cli_option *own, const cli_option *shared, size_t shared_size)
{
    size_t count = 0;
    while (own[count].name)
        count++;
    cli_option *all = cli_lasting(malloc(count * sizeof *own + shared_size));
    memcpy(all, own, count * sizeof *own);
    memcpy(all + count, shared, shared_size);
    return all;
}

cli_paths cli_parse(const cli_command *command, const cli_option *options, char **arguments)
{
    static cli_list paths;
    static cli_list storage_options;
    static const cli_option shared[] = {
        {"--paths-from", "FILE", "take a path or URL from each line of this file",
         .parse = add_paths_from, .into = &paths},
        {"--storage-option", "KEY=VALUE", "for URLs, such as skip_signature=true; repeatable",
         .parse = cli_parse_storage_option, .into = &storage_options},
        {0},
    };
    running = command;
    options = joined(options, shared, sizeof shared);
    if (asks_for_help(arguments)) {
        print_help(command, options);
        cli_finish(CLI_SUCCESS);
    }
    bool only_paths = false;
    for (char **cursor = arguments; *cursor; cursor++) {
        if (only_paths || (*cursor)[0] != '-')
            cli_list_add(&paths, *cursor);
        else if (strcmp(*cursor, "--") == 0)
            only_paths = true;
        else
            cursor = take_option(options, cursor);
    }
    if (paths.count == 0)
        CLI_REFUSE("name at least one h5ad file, Zarr store or collection");
    return cli_paths_of((cli_texts){paths.items, paths.count},
                        (cli_texts){storage_options.items, storage_options.count});
}

annfeed_gene_file *cli_read_gene_file(const char *path, const char *column)
{
    annfeed_error error;
    annfeed_gene_file *file;
    cli_require(annfeed_gene_file_read_column(path, column, &file, &error), &error);
    cli_complain("%s: %s", path, annfeed_gene_file_account(file));
    return file;
}
