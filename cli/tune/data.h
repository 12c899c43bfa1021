/* What `annfeed tune` knows of the data, and how it has the page cache treat all trials alike. */
#ifndef CLI_TUNE_DATA_H
#define CLI_TUNE_DATA_H

#include "measure/stream.h"
#include "tune/search.h"

typedef enum {
    CLI_WARM,
    CLI_COLD_AS_ASKED,
    CLI_COLD_TOO_LARGE,
    CLI_COLD_TOO_SLOW, /* it would fit, but too little could be read in the time */
    CLI_COLD_REMOTE,
} cli_cache_state;

typedef struct {
    cli_paths paths;
    const char *x;
    annfeed_folders allowed;
    annfeed_source *source;
    bool is_collection; /* these two describe the first path */
    bool is_packed;
    cli_cache_state cache;
    int64_t trial_rows;  /* the first rows, which trials draw from */
    bool partly_evicted; /* there were too many files to drop them all in time */
} cli_data;

/* All of these end the program when they fail. */

/* Opens `paths` and `x`, and fills in what the space says of the rows. The caller frees the source.
 */
void cli_data_open(cli_data *data, cli_space *space);

/* Unless `cache` is cold already, decides it as training would meet it after the first epoch. Warm
 * trials keep to the rows that `seconds` were enough to read, which may limit their windows. */
void cli_data_settle_cache(cli_data *data, cli_search *search, double seconds);

/* Before each trial. */
void cli_data_reset_cache(cli_data *data, double seconds);

#endif
