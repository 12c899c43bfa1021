/* A text file with a path or URL on each line. */
#ifndef CLI_ARGUMENTS_PATH_FILE_H
#define CLI_ARGUMENTS_PATH_FILE_H

#include "arguments/options.h"

/* "-" is the standard input. The paths last as long as the program, which a failure ends. */
void cli_add_paths_from(const char *file, cli_list *paths);

#endif
