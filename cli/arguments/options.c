#include "arguments/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arguments/quantity.h"
#include "output/grid.h"
#include "output/text.h"

bool cli_is_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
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

static bool set_count(const cli_option *option, const char *value)
{
    uint64_t number = 0;
    if (!cli_read_whole_number(value, &number) || number < 1 || number > (uint64_t)option->most) {
        cli_complain("%s takes a whole number from 1 to %" PRId64 ", not '%s'", option->name,
                     option->most, value);
        return false;
    }
    *option->count = (int64_t)number;
    return true;
}

static void add_to_list(cli_list *list, const char *value)
{
    list->items = cli_allocated(realloc(list->items, (list->count + 1) * sizeof *list->items));
    list->items[list->count++] = value;
}

static bool add_folder(const char *name, const char *value, void *into)
{
    (void)name;
    static cli_list list;
    add_to_list(&list, value);
    *(annfeed_folders *)into = (annfeed_folders){list.items, list.count};
    return true;
}

cli_option cli_allow_files_option(annfeed_folders *folders)
{
    return (cli_option){"--allow-files", "DIR",
                        "a folder that inputs may take values from; repeatable",
                        .parse = add_folder, .into = folders};
}

static bool set_option(const cli_option *option, const char *value)
{
    if (option->flag ? value != NULL : value == NULL) {
        cli_complain("%s %s", option->name, value ? "takes no value" : "needs a value");
        return false;
    }
    if (option->flag)
        *option->flag = true;
    else if (option->text)
        *option->text = value;
    else if (option->list)
        add_to_list(option->list, value);
    else if (option->parse)
        return option->parse(option->name, value, option->into);
    else
        return set_count(option, value);
    return true;
}

static bool is_name(const char *name, const char *word, size_t length)
{
    return name && strncmp(name, word, length) == 0 && name[length] == '\0';
}

/* Takes "--name", "--name=value" or "--name value", and leaves *cursor on the last word used. */
static bool take_option(const cli_option *options, char ***cursor)
{
    const char *word = **cursor;
    size_t length = strcspn(word, "=");
    for (const cli_option *option = options; option->name; option++) {
        if (!is_name(option->name, word, length) && !is_name(option->short_name, word, length))
            continue;
        if (word[length] == '=')
            return set_option(option, word + length + 1);
        bool value_follows = !option->flag && (*cursor)[1];
        return set_option(option, value_follows ? *++*cursor : NULL);
    }
    cli_complain("'%.*s' is not an option", (int)length, word);
    return false;
}

static bool take_arguments(const cli_option *options, char **arguments, cli_paths *paths)
{
    *paths = (cli_paths){.items = (const char *const *)arguments};
    bool only_paths = false;
    for (char **cursor = arguments; *cursor; cursor++) {
        if (only_paths || (*cursor)[0] != '-')
            arguments[paths->count++] = *cursor;
        else if (strcmp(*cursor, "--") == 0)
            only_paths = true;
        else if (!take_option(options, &cursor))
            return false;
    }
    if (paths->count == 0)
        cli_complain("name at least one h5ad file, Zarr store or collection");
    return paths->count > 0;
}

cli_exit cli_wrong_usage(const cli_command *command)
{
    fprintf(stderr, "See 'annfeed %s --help'.\n", command->name);
    return CLI_WRONG_USAGE;
}

bool cli_parse(const cli_command *command, const cli_option *options, char **arguments,
               cli_paths *paths, cli_exit *result)
{
    *result = CLI_SUCCESS;
    if (asks_for_help(arguments)) {
        print_help(command, options);
        return false;
    }
    if (take_arguments(options, arguments, paths))
        return true;
    *result = cli_wrong_usage(command);
    return false;
}
