/* The two ways to print how well a column is mixed. */
#ifndef CLI_INFO_MIXING_H
#define CLI_INFO_MIXING_H

#include "annfeed/mixing.h"
#include "output/json.h"

void cli_mixing_print_text(const char *column, const annfeed_mixing_summary *mixing);

/* As the member "mixing" of the open object. */
void cli_mixing_print_json(const char *column, const annfeed_mixing_summary *mixing,
                           cli_json *json);

#endif
