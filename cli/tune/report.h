/* The two ways to print a search that has a choice. */
#ifndef CLI_TUNE_REPORT_H
#define CLI_TUNE_REPORT_H

#include "tune/data.h"

void cli_tune_print_text(const cli_data *data, const cli_search *search);
void cli_tune_print_json(const cli_data *data, const cli_search *search);

#endif
