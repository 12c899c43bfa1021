/* Two tiny studies whose every value follows from its row and gene, and a reader that checks them.
 * Each has a sparse X, "layers/double", a dense "obsm/place", the obs columns "label" (categorical)
 * and "count" (nullable), and the var column "length". */
#ifndef TEST_SUPPORT_STUDIES_H
#define TEST_SUPPORT_STUDIES_H

#include "annfeed/annfeed.h"

enum {
    STUDY_ROWS = 12,
    STUDY_GENES = 8,
    STUDY_SHIFT = 2, /* the second study's genes start so much later */
    PLACE_WIDTH = 3,
};

/* Each is 0 where the study of that row lacks the gene. */
float study_value(int64_t row, int64_t gene);
float study_place(int64_t row, int64_t axis);

/* Writes study 0 or 1 as h5ad. Their rows are numbered in one run. */
void study_write(int number, const char *path);

/* Writes study 0 again, given its h5ad file, with virtual and external arrays and links to that. */
void study_write_elsewhere(const char *twin, const char *path);

/* Copies an h5ad file to a collection, in its order, with several chunks and shards to a matrix. */
void study_collect(const char *input, const char *output, annfeed_encoding encoding,
                   int64_t dataset_rows);

typedef struct {
    const char *paths[2]; /* study 0 and, to be joined with it, perhaps study 1 */
    bool obs;
    bool codes;
    bool var;
    bool arrays;
    annfeed_loader_options options;
} study_reading;

/* Opens, reads a shuffled epoch, and frees everything. *is_exact says that all that was handed out
 * is right and, after success, that nothing is left out. It makes no assertion. */
annfeed_status study_read(const study_reading *reading, bool *is_exact, annfeed_error *error);

#endif
