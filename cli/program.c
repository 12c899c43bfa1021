/* Picks a command and runs it. */
#include "program.h"

#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "annfeed/annfeed.h"
#include "arguments/command.h"
#include "arguments/options.h"
#include "output/text.h"

static const cli_command *const commands[] = {&cli_info,  &cli_shuffle, &cli_genes, &cli_verify,
                                              &cli_bench, &cli_tune,    NULL};

static void print_help(FILE *stream)
{
    fputs("usage: annfeed COMMAND [OPTION...] PATH...\n"
          "       annfeed --version\n\n"
          "Feeds model training from AnnData on disk: h5ad files, Zarr stores and collections.\n\n"
          "commands:\n",
          stream);
    for (const cli_command *const *command = commands; *command; command++)
        fprintf(stream, "  %-8s %s\n", (*command)->name, (*command)->summary);
    fputs("\n'annfeed COMMAND --help' describes a command.\n"
          "The exit status is 0, 1 for a failure, or 2 for wrong usage.\n",
          stream);
}

static cli_exit dispatch(char **arguments)
{
    if (cli_is_help(arguments[0])) {
        print_help(stdout);
        return CLI_SUCCESS;
    }
    if (strcmp(arguments[0], "--version") == 0) {
        printf("annfeed %s\n", annfeed_version());
        return CLI_SUCCESS;
    }
    for (const cli_command *const *command = commands; *command; command++)
        if (strcmp(arguments[0], (*command)->name) == 0)
            return (*command)->run(arguments + 1);
    cli_complain("'%s' is not a command; see 'annfeed --help'", arguments[0]);
    return CLI_WRONG_USAGE;
}

void cli_run(char **arguments, const cli_services *services)
{
    if (!arguments[0]) {
        print_help(stderr);
        cli_finish(CLI_WRONG_USAGE);
    }
    cli_use_services(services);
    setlocale(LC_CTYPE, ""); /* for the widths of characters */
    annfeed_name_options_as_flags();
    cli_finish(dispatch(arguments));
}
