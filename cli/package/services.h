/* What the Python package does for the commands. All that it gives lasts as long as the program. */
#ifndef CLI_PACKAGE_SERVICES_H
#define CLI_PACKAGE_SERVICES_H

#include <sys/types.h>

#include "annfeed/annfeed.h"

typedef struct {
    const char *const *items;
    size_t count;
} cli_texts;

/* The arguments of annfeed.Parquet; NULL is the default. */
typedef struct {
    const char *names, *genes, *values, *obs_names, *token_column, *names_column;
} cli_parquet;

typedef struct {
    size_t path; /* the number of the one that stands for it */
    const annfeed_row_stream *stream;
} cli_parquet_file;

typedef struct {
    /* A URL without its credentials, or the path that a file:// URL stands for. */
    annfeed_status (*name_url)(const char *url, const char **name, annfeed_error *error);
    /* A store for each URL. The options are texts of the form KEY=VALUE. */
    annfeed_status (*open_stores)(cli_texts urls, cli_texts options, annfeed_store **stores,
                                  annfeed_error *error);
    /* The files that paths, folders and patterns stand for, to be read in a shuffle. */
    annfeed_status (*open_parquet)(cli_texts paths, cli_texts options, const cli_parquet *columns,
                                   const annfeed_shuffle_options *shuffle, cli_parquet_file **files,
                                   size_t *count, annfeed_error *error);
    /* As fork(), with a child in which the stores work too. */
    pid_t (*fork)(void);
    const annfeed_loess *loess;
    /* If that has failed, makes its reason the error. */
    void (*explain_loess)(annfeed_error *error);
} cli_services;

void cli_use_services(const cli_services *given);

/* The bare program fails here, and says that `what` needs the package with that extra. */
const cli_services *cli_package(const char *what, const char *extra);

pid_t cli_fork(void);

/* The bare program has none, and the library then says what needs the package. */
annfeed_loess cli_loess(void);
void cli_explain_loess(annfeed_error *error);

#endif
