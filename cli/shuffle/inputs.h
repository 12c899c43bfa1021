/* The inputs and the output of `annfeed shuffle` that the package serves. */
#ifndef CLI_SHUFFLE_INPUTS_H
#define CLI_SHUFFLE_INPUTS_H

#include "shuffle/request.h"

/* Gives each URL its store. Failure ends the program. */
void cli_shuffle_open_inputs(cli_shuffle_request *request);

#endif
