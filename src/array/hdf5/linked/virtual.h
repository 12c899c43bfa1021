/* A virtual dataset maps regions of other datasets into its own. We open those as arrays of ours,
 * where libhdf5 would read them under its lock, with fewer filters, and take a missing one for fill
 * values. */
#ifndef AF_ARRAY_HDF5_LINKED_VIRTUAL_H
#define AF_ARRAY_HDF5_LINKED_VIRTUAL_H

#include "array/hdf5/dataset.h"
#include "array/hdf5/linked/selection.h"

#define AF_HDF5_IN_SOURCE "in a source of this virtual dataset"

struct af_hdf5_mapping {
    char *file_name; /* "." for the same file */
    char *path;
    af_hdf5_dataset *source; /* NULL if nothing is selected */
    bool owns_source;        /* else an earlier mapping does */
    af_hdf5_selection from;
    af_hdf5_selection to;
};

typedef struct af_hdf5_lineage af_hdf5_lineage;

/* Opens a dataset, and any sources. `outer` is NULL unless it is a source itself. */
typedef annfeed_status af_hdf5_opener(af_hdf5_file *file, const char *path,
                                      const af_hdf5_lineage *outer, af_hdf5_dataset **opened,
                                      annfeed_error *error);

/* The virtual datasets that are being opened, from the innermost. */
struct af_hdf5_lineage {
    const af_hdf5_dataset *dataset;
    const af_hdf5_lineage *outer;
    af_hdf5_opener *open;
    int64_t *mappings; /* how many a read of the outermost can go through, so far */
};

/* mappings.c: the first runs in a session, and the second outside any, on a prepared array. */
AF_MUST_USE annfeed_status af_hdf5_read_mappings(hid_t creation, af_hdf5_dataset *dataset,
                                                 annfeed_error *error);
AF_MUST_USE annfeed_status af_hdf5_open_sources(af_hdf5_dataset *dataset,
                                                const af_hdf5_lineage *outer, af_hdf5_opener *open,
                                                annfeed_error *error);
void af_hdf5_free_mappings(af_hdf5_dataset *dataset);

/* virtual.c: the backend's `fetch` and `parse_strings`. */
AF_MUST_USE annfeed_status af_hdf5_assemble(const af_hdf5_dataset *dataset, int64_t chunk,
                                            af_chunk_place *place, af_buffer *stored,
                                            annfeed_error *error);
AF_MUST_USE annfeed_status af_hdf5_assembled_strings(af_bytes assembled, int64_t count,
                                                     af_values *strings, annfeed_error *error);

#endif
