/* annfeed info: what is in a file. */
#include <string.h>

#include "arguments/command.h"
#include "arguments/options.h"
#include "info/summary.h"

/* Other elements may be things that are not meant to be streamed; an unreadable X is a failure. */
static const char *problem_with_x(const cli_summary *summary)
{
    for (size_t i = 0; i < summary->matrix_count; i++)
        if (strcmp(summary->matrices[i].element, "X") == 0)
            return summary->matrices[i].problem;
    return NULL;
}

static void print_text(const cli_summary *summary, const char *column, const annfeed_mixing *mixing)
{
    cli_summary_print_text(summary);
    if (mixing)
        cli_mixing_print_text(column, annfeed_mixing_result(mixing));
}

static void print_json(const cli_summary *summary, const char *column, const annfeed_mixing *mixing,
                       const char *failure, cli_json *json)
{
    cli_json_open(json, NULL, '{');
    cli_json_string(json, "path", summary->path);
    if (failure)
        cli_json_string(json, "error", failure);
    else
        cli_summary_print_json(summary, json);
    if (mixing)
        cli_mixing_print_json(column, annfeed_mixing_result(mixing), json);
    cli_json_close(json, '}');
}

/* As text when `json` is NULL. `column` is the one whose mixing to show, or NULL. */
static bool describe(cli_paths path, annfeed_folders allowed, const char *column, cli_json *json)
{
    annfeed_error error;
    cli_summary summary;
    annfeed_mixing *mixing = NULL;
    bool read =
        cli_summary_read(path, allowed, &summary, &error) == ANNFEED_OK &&
        (!column || annfeed_mixing_measure(summary.file, column, &mixing, &error) == ANNFEED_OK);
    if (json)
        print_json(&summary, column, mixing, read ? NULL : error.message, json);
    else if (read)
        print_text(&summary, column, mixing);
    annfeed_mixing_free(mixing);
    const char *problem = read ? problem_with_x(&summary) : error.message;
    bool sound = problem == NULL;
    if (problem)
        cli_complain("%s", problem);
    cli_summary_free(&summary);
    return sound;
}

static cli_exit run(char **arguments)
{
    bool as_json = false;
    const char *column = NULL;
    annfeed_folders allowed = {0};
    const cli_option options[] = {
        {"--mixing", "COLUMN", "read this obs column, and show how well it is mixed",
         .text = &column},
        cli_allow_files_option(&allowed),
        {"--json", NULL, "print a JSON array with one object for each path", .flag = &as_json},
        {0},
    };
    cli_paths paths = cli_parse(&cli_info, options, arguments);
    cli_exit result = CLI_SUCCESS;
    cli_json json = {0};
    if (as_json)
        cli_json_open(&json, NULL, '[');
    for (size_t i = 0; i < paths.count; i++) {
        if (i > 0 && !as_json)
            putchar('\n');
        if (!describe(cli_some_paths(paths, i, 1), allowed, column, as_json ? &json : NULL))
            result = CLI_FAILURE;
    }
    if (as_json)
        cli_json_close(&json, ']');
    return result;
}

const cli_command cli_info = {
    .name = "info",
    .summary = "show the matrices and obs columns of each path",
    .description =
        "Shows the format, rows, matrices and obs columns of each h5ad file, Zarr store\n"
        "or collection. A collection's datasets are added up. No matrix is read.",
    .run = run,
};
