/* Finds the inputs that a flag names, however their paths are spelled. */
#ifndef CLI_SHUFFLE_NAMED_INPUTS_H
#define CLI_SHUFFLE_NAMED_INPUTS_H

#include "annfeed/annfeed.h"

typedef struct {
    char *resolved;
    annfeed_shuffle_input *input;
} cli_named_input;

/* With the first two members set, the zero value is ready. */
typedef struct {
    annfeed_shuffle_input *inputs;
    size_t count;
    cli_named_input *sorted; /* made when the first is looked for */
} cli_input_index;

/* Returns the first of the `count` inputs that are this path or URL. */
const cli_named_input *cli_find_inputs(cli_input_index *index, const char *given, size_t *count);
void cli_input_index_free(cli_input_index *index);

#endif
