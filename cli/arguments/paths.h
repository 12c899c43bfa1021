/* The paths and URLs that a command is given. */
#ifndef CLI_ARGUMENTS_PATHS_H
#define CLI_ARGUMENTS_PATHS_H

#include "package/services.h"

/* What it points to lasts as long as the program. */
typedef struct {
    const char *const *items; /* paths, and URLs without their credentials */
    size_t count;
    const char *const *given; /* as they were typed, which is never to be printed */
    cli_texts storage_options;
} cli_paths;

/* These two end the program when they fail. */
cli_paths cli_paths_of(cli_texts given, cli_texts storage_options);
const char *cli_name_of(const char *given);

bool cli_is_url(const char *path);
bool cli_has_urls(cli_paths paths);
cli_paths cli_some_paths(cli_paths paths, size_t first, size_t count);

/* Sets a store for each URL, which is not to be freed, and NULL for each path. */
annfeed_status cli_open_stores(cli_paths paths, annfeed_store **stores, annfeed_error *error);

/* Opens the first of the paths. */
annfeed_status cli_open_file(cli_paths paths, annfeed_folders allowed, annfeed_file **file,
                             annfeed_error *error);

#endif
