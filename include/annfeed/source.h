/* Datasets, and the source that stacks them into one run of rows. */
#ifndef ANNFEED_SOURCE_H
#define ANNFEED_SOURCE_H

#include "annfeed/common.h"
#include "annfeed/file.h"
#include "annfeed/table.h"

/* One matrix with its obs and gene names. Opening reads metadata, gene names and categories. */
typedef struct annfeed_dataset annfeed_dataset;

/* Datasets stacked in order, with one value type, gene list and obs table. Immutable. */
typedef struct annfeed_source annfeed_source;

typedef struct {
    const char *x;         /* the matrix; default "X" */
    annfeed_selection obs; /* choosing none leaves out the row names too */
    /* For annfeed_source_open. `stores` is NULL, or has for each path one to read in its place, or
     * NULL. */
    annfeed_folders allow_files;
    annfeed_store *const *stores;
} annfeed_dataset_options;

ANNFEED_API annfeed_status annfeed_dataset_open(const annfeed_file *file, size_t index,
                                                const annfeed_dataset_options *options,
                                                annfeed_dataset **dataset, annfeed_error *error);

/* A matrix alone, without obs: the array or sparse group `element` of any HDF5 file or Zarr store.
 * `genes` names its columns, or is NULL. */
ANNFEED_API annfeed_status annfeed_dataset_open_matrix(const char *path, const char *element,
                                                       const annfeed_values *genes,
                                                       annfeed_dataset **dataset,
                                                       annfeed_error *error);
ANNFEED_API annfeed_status annfeed_dataset_open_matrix_allowing(
    const char *path, annfeed_folders allowed, const char *element, const annfeed_values *genes,
    annfeed_dataset **dataset, annfeed_error *error);
ANNFEED_API annfeed_status annfeed_dataset_open_matrix_in(annfeed_store *store, const char *element,
                                                          const annfeed_values *genes,
                                                          annfeed_dataset **dataset,
                                                          annfeed_error *error);

/* A matrix in the caller's memory, which is not copied. It must stay as it is until the dataset
 * and every source, loader and epoch made from it are freed. `label` names it in messages. */
ANNFEED_API annfeed_status annfeed_dataset_wrap(const char *label, const annfeed_matrix *matrix,
                                                const annfeed_values *genes,
                                                annfeed_dataset **dataset, annfeed_error *error);

/* Stands in for an array that an input lacks, with the kind of rows that `like` has: empty ones if
 * that is sparse, else NaN. `genes` names their columns, or is NULL for as many as `like` has. */
ANNFEED_API annfeed_status annfeed_dataset_blank(const annfeed_dataset *like, int64_t rows,
                                                 const annfeed_values *genes,
                                                 annfeed_dataset **dataset, annfeed_error *error);

ANNFEED_API void annfeed_dataset_free(annfeed_dataset *dataset);

/* A description of the matrix as it is stored. */
ANNFEED_API annfeed_matrix annfeed_dataset_matrix(const annfeed_dataset *dataset);

/* The var table that belongs to the matrix; NULL when it has none, as in obsm. A column that
 * cannot be read is ANNFEED_ERROR_FORMAT. */
ANNFEED_API annfeed_status annfeed_dataset_open_var(const annfeed_dataset *dataset,
                                                    annfeed_table **table, annfeed_error *error);

/* Its obs without columns, even if it was opened without obs; NULL for a matrix alone. */
ANNFEED_API annfeed_status annfeed_dataset_open_row_names(const annfeed_dataset *dataset,
                                                          annfeed_table **table,
                                                          annfeed_error *error);

typedef enum {
    ANNFEED_GENES_MATCH, /* all lists must be identical */
    ANNFEED_GENES_UNION,
    ANNFEED_GENES_INTERSECTION,
    ANNFEED_GENES_LISTED, /* the known ones of `genes`, in that order */
} annfeed_gene_join;

typedef struct {
    annfeed_gene_join join;
    annfeed_values genes;
    /* Columns of obs to give as codes, whether the datasets' obs has them or not. One that is not
     * stored as a categorical is read whole, once, to find its values. */
    annfeed_selection codes;
    /* A gene that an input lacks is 0 in a dense matrix too, and not NaN. Each listed gene has one
     * column, even if no input has it. */
    bool zero_missing;
} annfeed_source_options;

ANNFEED_API annfeed_status annfeed_source_create(annfeed_dataset *const *datasets, size_t count,
                                                 const annfeed_source_options *options,
                                                 annfeed_source **source, annfeed_error *error);

/* Opens every dataset at every path and stacks them. */
ANNFEED_API annfeed_status annfeed_source_open(const char *const *paths, size_t count,
                                               const annfeed_dataset_options *dataset_options,
                                               const annfeed_source_options *options,
                                               annfeed_source **source, annfeed_error *error);

ANNFEED_API void annfeed_source_free(annfeed_source *source);

/* Joins inputs that have further arrays beside X, and tells after each whether it fits. */
typedef struct annfeed_join annfeed_join;

/* `arrays` lists "layers/NAME", "obsm/NAME" and "raw/X". Layers get the genes of X. The genes of
 * raw are joined as those of X, but for a list it keeps their union. It also takes "X" and those
 * three after "mod/NAME/". A modality's genes are always united, with zeros for what an input
 * lacks, and so are the columns of a data frame in obsm, with NaN. */
ANNFEED_API annfeed_status annfeed_join_create(const annfeed_source_options *options,
                                               annfeed_selection arrays, annfeed_join **join,
                                               annfeed_error *error);

/* Takes one input: its X, then its dataset for each array, or NULL where it has none. After a
 * failure the join can only be freed. */
ANNFEED_API annfeed_status annfeed_join_add(annfeed_join *join, annfeed_dataset *const *datasets,
                                            annfeed_error *error);

/* Fails if the matrices so far could not be joined. Its time seldom grows with their number. */
ANNFEED_API annfeed_status annfeed_join_check(annfeed_join *join, annfeed_error *error);

/* Makes a source for X, which has obs and all the warnings, then one for each array. They outlive
 * the join, which can take more inputs. */
ANNFEED_API annfeed_status annfeed_join_sources(annfeed_join *join, annfeed_source **sources,
                                                annfeed_error *error);
ANNFEED_API void annfeed_join_free(annfeed_join *join);

/* A description of all rows as batches hold them: dense if every dataset is, else CSR. Its nnz
 * counts stored values. */
ANNFEED_API annfeed_matrix annfeed_source_matrix(const annfeed_source *source);

/* The names of the columns; NULL when no dataset has any. */
ANNFEED_API const annfeed_values *annfeed_source_genes(const annfeed_source *source);

/* NULL when no dataset has obs. A source is refused if only some have one. */
ANNFEED_API const annfeed_table *annfeed_source_obs(const annfeed_source *source);

/* The columns chosen as codes, all categorical; find them by name. NULL without any, or when no
 * dataset has an obs to take them from. Rows of a dataset that lacks a column have code -1. A
 * column that all lack is an error, or is left out if some dataset is a matrix alone. */
ANNFEED_API const annfeed_table *annfeed_source_codes(const annfeed_source *source);

/* Writes a boolean for each row: whether it measured any of the source's genes. A cell that the
 * modality lacks has not. The matrix is not read. */
ANNFEED_API annfeed_status annfeed_source_measured_rows(const annfeed_source *source, bool *rows,
                                                        annfeed_error *error);

/* What the user should hear about how the datasets were joined. */
ANNFEED_API size_t annfeed_source_warning_count(const annfeed_source *source);
ANNFEED_API const char *annfeed_source_warning(const annfeed_source *source, size_t index);

#endif
