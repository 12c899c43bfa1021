/* The one join of matrices, for the loader and the preshuffler. It takes inputs one at a time, each
 * with a dataset for X and for some of the further arrays, and makes a source of each. */
#ifndef AF_JOIN_MATRICES_JOIN_H
#define AF_JOIN_MATRICES_JOIN_H

#include "join/matrices/source.h"

/* A space is the matrices whose columns are joined together. These are its numbers. */
enum {
    AF_SPACE_X, /* and its layers */
    AF_SPACE_RAW,
    AF_SPACE_LAYERS, /* beside an X without genes, as from obsm */
    AF_SPACE_NONE,   /* arrays in obsm */
    AF_SPACE_OWN,    /* plus the number of the first path of a modality, or of a data frame's */
};

struct annfeed_join {
    af_names paths; /* "X", then the further arrays */
    af_names codes;
    size_t space_count;
    af_gene_survey *surveys;  /* for each space */
    size_t *own_spaces;       /* for each path */
    bool tracks_shared_genes; /* also where the join is no intersection */
    bool zero_missing;
    size_t input_count;
    af_buffer datasets; /* for each input and path a pointer that is held, or NULL */
    af_names columns;   /* of obs, that any input has */
    bool needs_trial;   /* only the whole join can tell whether the latest inputs fit */
    af_names warnings;
};

static inline annfeed_dataset *af_join_dataset(const annfeed_join *join, size_t input, size_t path)
{
    return ((annfeed_dataset **)join->datasets.data)[input * join->paths.count + path];
}

/* The genes of later inputs are matched with those that there are. Others are left out or, with
 * `adds`, come after them; those of X only if they are `listed`, unless that is NULL. */
AF_MUST_USE annfeed_status af_join_close_genes(annfeed_join *join, bool adds,
                                               const annfeed_values *listed, annfeed_error *error);

size_t af_join_space(const annfeed_join *join, size_t path);

#endif
