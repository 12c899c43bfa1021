/* One matrix with its obs and gene names. */
#ifndef AF_ANNDATA_DATASET_H
#define AF_ANNDATA_DATASET_H

#include "anndata/elements.h"
#include "anndata/gene_list.h"
#include "anndata/matrix.h"
#include "annfeed/source.h"

struct annfeed_dataset {
    af_references references;
    af_matrix matrix;
    annfeed_matrix stored; /* differs from matrix.about once CSC has been turned into rows */
    af_gene_list genes;
    af_dataframe *obs;   /* or NULL */
    af_names wanted_obs; /* the columns asked for by name, whether it has them or not */
    af_tree *tree;       /* NULL unless it is part of an AnnData object */
    af_element element;
};

#endif
