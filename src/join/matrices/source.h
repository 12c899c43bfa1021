/* Datasets stacked into one run of rows. */
#ifndef AF_JOIN_MATRICES_SOURCE_H
#define AF_JOIN_MATRICES_SOURCE_H

#include "dataset/dataset.h"
#include "join/columns/table.h"
#include "join/matrices/stack.h"

struct annfeed_source {
    af_references references;
    size_t dataset_count;
    annfeed_dataset **datasets;
    int64_t *starts; /* each dataset's first row, then the row count */
    af_genes *genes;
    annfeed_values gene_names;
    af_stack x;
    annfeed_table *obs;   /* or NULL */
    annfeed_table *codes; /* or NULL */
    af_names warnings;
};

/* source_obs.c: sets `obs` and `codes` from the source's datasets and starts, and adds to its
 * warnings. */
AF_MUST_USE annfeed_status af_source_join_obs(annfeed_source *source, annfeed_selection codes,
                                              annfeed_error *error);

#endif
