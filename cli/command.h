/* The program's commands, each in a folder of its name, and how they end. */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include "annfeed/common.h"

typedef enum {
    CLI_SUCCESS = 0,
    CLI_FAILURE = 1,
    CLI_WRONG_USAGE = 2,
} cli_exit;

typedef struct {
    const char *name;
    const char *summary;               /* one line, for the list of commands */
    const char *description;           /* for its own --help */
    cli_exit (*run)(char **arguments); /* those after the name, ended by NULL */
} cli_command;

extern const cli_command cli_bench;
extern const cli_command cli_info;
extern const cli_command cli_shuffle;
extern const cli_command cli_tune;
extern const cli_command cli_verify;

#endif
