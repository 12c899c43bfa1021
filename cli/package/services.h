/* What the Python package does for the commands. All that it gives lasts as long as the program. */
#ifndef CLI_PACKAGE_SERVICES_H
#define CLI_PACKAGE_SERVICES_H

#include <sys/types.h>

#include "annfeed/annfeed.h"

typedef struct {
    const char *const *items;
    size_t count;
} cli_texts;

typedef struct {
    /* A URL without its credentials, or the path that a file:// URL stands for. */
    annfeed_status (*name_url)(const char *url, const char **name, annfeed_error *error);
    /* A store for each URL. The options are texts of the form KEY=VALUE. */
    annfeed_status (*open_stores)(cli_texts urls, cli_texts options, annfeed_store **stores,
                                  annfeed_error *error);
    /* As fork(), with a child in which the stores work too. */
    pid_t (*fork)(void);
} cli_services;

void cli_use_services(const cli_services *given);

/* The bare program fails here, and says that `what` needs the package with that extra. */
const cli_services *cli_package(const char *what, const char *extra);

pid_t cli_fork(void);

#endif
