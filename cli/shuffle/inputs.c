#include "shuffle/inputs.h"

#include <stdlib.h>

void cli_shuffle_open_inputs(cli_shuffle_request *request)
{
    annfeed_error error;
    annfeed_store **stores = cli_lasting(calloc(request->paths.count, sizeof(annfeed_store *)));
    cli_require(cli_open_stores(request->paths, stores, &error), &error);
    for (size_t i = 0; i < request->input_count; i++)
        request->inputs[i].store = stores[i];
    cli_require(cli_open_stores(request->output_place, &request->options.store, &error), &error);
}
