/* The options of `annfeed shuffle` that choose rows and harmonise obs. In their values a backslash
 * makes the next character an ordinary one. */
#ifndef CLI_SHUFFLE_CHOICES_H
#define CLI_SHUFFLE_CHOICES_H

#include "annfeed/annfeed.h"
#include "arguments/options.h"
#include "shuffle/named_inputs.h"

typedef struct {
    cli_list where, exclude, renames, constants; /* as given */
    cli_list allocations;
} cli_choices;

/* For a cli_option, into a double. */
void cli_parse_threshold(const char *name, const char *value, void *threshold);

/* Sets the filter, the renames and each input's constants, which last until `choices` is freed. It
 * ends the program on wrong usage. */
void cli_choices_apply(cli_choices *choices, cli_input_index *index,
                       annfeed_shuffle_options *options);
void cli_choices_free(cli_choices *choices);

#endif
