/* The inputs and the output of `annfeed shuffle` that the package serves. */
#ifndef CLI_SHUFFLE_INPUTS_H
#define CLI_SHUFFLE_INPUTS_H

#include "shuffle/request.h"

/* Gives each URL its store, and puts a stream for each Parquet file in the place of the path that
 * stands for it. Failure ends the program. */
void cli_shuffle_open_inputs(cli_shuffle_request *request);

#endif
