/* What `annfeed info` knows of one path: its datasets added up, and the two ways to print that. */
#ifndef CLI_INFO_SUMMARY_H
#define CLI_INFO_SUMMARY_H

#include "annfeed/annfeed.h"
#include "arguments/paths.h"
#include "output/json.h"
#include "output/text.h"

/* The element of one name, over all the datasets that have it. */
typedef struct {
    char *element;
    char *problem;         /* the first reason why one cannot be read, or NULL */
    char *storage;         /* of the first readable one; NULL when there is none */
    annfeed_matrix matrix; /* of the first readable one, with rows and non-zeros summed */
    size_t datasets;
    bool shares_values;
    bool layouts_differ;
    bool shapes_differ; /* beyond the rows */
    bool dtypes_differ;
    bool storage_differs;
} cli_matrix_summary;

typedef struct {
    const char *path;
    annfeed_file *file;
    annfeed_table *obs;
    cli_matrix_summary *matrices;
    size_t matrix_count;
} cli_summary;

/* The summary is to be freed even after a failure. */
annfeed_status cli_summary_read(cli_paths path, annfeed_folders allowed, cli_summary *summary,
                                annfeed_error *error);
void cli_summary_free(cli_summary *summary);

/* These two are NULL where the datasets differ. */
const char *cli_summary_layout(const cli_matrix_summary *matrix);
const char *cli_summary_dtype(const cli_matrix_summary *matrix);
bool cli_summary_counts_nonzeros(const cli_matrix_summary *matrix);

/* A time, or a number as JSON writes it: null if JSON has no such number. */
cli_figure cli_summary_number(const annfeed_values *values, int64_t index);

/* One value for people, shortened but not yet escaped. */
cli_figure cli_summary_label(const annfeed_values *values, int64_t index);
void cli_summary_write_label(cli_json *json, const annfeed_values *values, int64_t index);

void cli_summary_print_text(const cli_summary *summary);
void cli_mixing_print_text(const char *column, const annfeed_mixing_summary *mixing);

/* As members of the open object. */
void cli_summary_print_json(const cli_summary *summary, cli_json *json);
void cli_mixing_print_json(const char *column, const annfeed_mixing_summary *mixing,
                           cli_json *json);

#endif
