/* The annfeed program as a library, for the bare `main` and for the Python package. */
#ifndef CLI_PROGRAM_H
#define CLI_PROGRAM_H

#include "output/progress.h"
#include "package/services.h"

/* Runs a command, and ends the process. `arguments` are those after the program's name, ended by
 * NULL. `services` is NULL without the package. */
_Noreturn void cli_run(char **arguments, const cli_services *services);

#endif
