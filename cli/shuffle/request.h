/* The arguments of `annfeed shuffle`, in the library's terms. */
#ifndef CLI_SHUFFLE_REQUEST_H
#define CLI_SHUFFLE_REQUEST_H

#include "shuffle/choices.h"

typedef struct {
    cli_paths paths;
    cli_paths output_place;
    annfeed_shuffle_input *inputs;
    size_t input_count;
    const char *output; /* without credentials */
    const char *gene_file;
    const char *gene_column;
    cli_parquet parquet;
    bool as_json;
    cli_choices choices;
    annfeed_shuffle_options options; /* but for the genes and the observer */
    cli_list x, var_names, groupby, obs, arrays;
} cli_shuffle_request;

/* As cli_parse. The request is to be freed. */
void cli_shuffle_request_parse(char **arguments, cli_shuffle_request *request);
void cli_shuffle_request_free(cli_shuffle_request *request);

#endif
