/* The program's commands, each in a folder of its name. */
#ifndef CLI_ARGUMENTS_COMMAND_H
#define CLI_ARGUMENTS_COMMAND_H

#include "output/text.h"

typedef struct {
    const char *name;
    const char *summary;               /* one line, for the list of commands */
    const char *description;           /* for its own --help */
    cli_exit (*run)(char **arguments); /* those after the name, ended by NULL */
} cli_command;

extern const cli_command cli_bench;
extern const cli_command cli_genes;
extern const cli_command cli_info;
extern const cli_command cli_shuffle;
extern const cli_command cli_tune;
extern const cli_command cli_verify;

#endif
