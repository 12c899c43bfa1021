/* What lies at a path: an h5ad or h5mu file, such a Zarr store, a collection, or a 10x h5 file. */
#ifndef ANNFEED_FILE_H
#define ANNFEED_FILE_H

#include "annfeed/common.h"
#include "annfeed/store.h"
#include "annfeed/table.h"

typedef struct annfeed_file annfeed_file;

/* A choice of names. The zero value chooses all; `only` with a count of 0 chooses none. */
typedef struct {
    bool only;
    const char *const *names;
    size_t count;
} annfeed_selection;

/* Folders, with all below them, from which an input may take values. Without any, an HDF5 file
 * reaches only HDF5 files in its own folder or below, and links in a folder only what belongs to
 * that. The rest is ANNFEED_ERROR_REFUSED. */
typedef struct {
    const char *const *paths;
    size_t count;
} annfeed_folders;

typedef struct {
    const char *element;   /* "X", "raw/X", "layers/counts", "obsm/X_pca", "mod/prot/X" */
    const char *problem;   /* why it cannot be read, with the rest unset; else NULL */
    annfeed_matrix matrix; /* a description */
    const char *storage;   /* for people: the chunks and codecs of its values */
    /* Of one compressed chunk of those; 0 if any part of them can be read alone. */
    int64_t chunk_length; /* along the first axis */
    int64_t chunk_values;
    bool is_packed;
    bool shares_values; /* with other features of a 10x file, which its nnz counts too */
} annfeed_element;

ANNFEED_API annfeed_status annfeed_file_open(const char *path, annfeed_file **file,
                                             annfeed_error *error);
ANNFEED_API annfeed_status annfeed_file_open_allowing(const char *path, annfeed_folders allowed,
                                                      annfeed_file **file, annfeed_error *error);

/* The same for the file or the Zarr data that a store is. */
ANNFEED_API annfeed_status annfeed_file_open_in(annfeed_store *store, annfeed_file **file,
                                                annfeed_error *error);
ANNFEED_API void annfeed_file_free(annfeed_file *file);

/* "h5ad", "h5mu", "10x h5", "zarr v2", "zarr v3" or "stream". */
ANNFEED_API const char *annfeed_file_format(const annfeed_file *file);
ANNFEED_API bool annfeed_file_is_collection(const annfeed_file *file);

/* A collection has datasets "dataset_0", ..., in row order; any other file has one, named "". */
ANNFEED_API size_t annfeed_file_dataset_count(const annfeed_file *file);
ANNFEED_API const char *annfeed_file_dataset_name(const annfeed_file *file, size_t dataset);

/* Calls `visit` for each matrix that has a row per observation. What it is given lasts for the
 * call. */
ANNFEED_API annfeed_status
annfeed_file_visit_elements(const annfeed_file *file, size_t dataset,
                            void (*visit)(void *context, const annfeed_element *element),
                            void *context, annfeed_error *error);

/* Whether there is a matrix, or a data frame in obsm, of that name. Unlike a visit, this needs no
 * listing. One that annfeed wrote and that is gone is an error. */
ANNFEED_API annfeed_status annfeed_file_has_element(const annfeed_file *file, size_t dataset,
                                                    const char *element, bool *found,
                                                    annfeed_error *error);

/* The obs of all the file's datasets. */
ANNFEED_API annfeed_status annfeed_file_open_obs(const annfeed_file *file,
                                                 annfeed_selection columns, annfeed_table **table,
                                                 annfeed_error *error);

#endif
