/* One matrix with its obs and gene names. */
#ifndef AF_DATASET_DATASET_H
#define AF_DATASET_DATASET_H

#include "anndata/matrix.h"
#include "annfeed/source.h"
#include "dataset/elements.h"
#include "dataset/gene_list.h"

struct annfeed_dataset {
    af_references references;
    af_matrix matrix;
    annfeed_matrix stored; /* differs from matrix.about once CSC has been turned into rows */
    af_gene_list genes;
    af_dataframe *obs;   /* or NULL */
    af_names wanted_obs; /* the columns asked for by name, whether it has them or not */
    af_tree *tree;       /* NULL unless it is part of an AnnData object */
    af_element element;
    bool is_absent_modality; /* it stands in, with zeros, for one that its input lacks */
    af_tree *first_tree;     /* where its collection's first dataset lies; NULL if it is in none */
    char *first_root;
    /* Of a Zarr matrix that was opened alone, whose totals may lie beside it. Its tree is not kept,
     * since each such tree lists a whole collection. */
    af_store *store;
    char *store_label;
};

/* Opens the matrix `name` of an AnnData object in that file, with its genes, but without obs and
 * in the layout that it is stored in. What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_dataset_open_stored(const annfeed_file *file, af_location location,
                                                  const char *name, annfeed_dataset **dataset,
                                                  annfeed_error *error);

/* Without a tree, gives the obs that it was given, or NULL. Release it also after a failure. */
AF_MUST_USE annfeed_status af_dataset_open_obs(const annfeed_dataset *dataset,
                                               annfeed_selection columns, af_dataframe **obs,
                                               annfeed_error *error);

/* See af_matrix_blank. What a failed call leaves must be freed. */
AF_MUST_USE annfeed_status af_dataset_blank(const char *label, annfeed_matrix like, int64_t rows,
                                            annfeed_dataset **dataset, annfeed_error *error);

#endif
