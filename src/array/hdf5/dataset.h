/* An HDF5 dataset, or one field of its records, as an array. */
#ifndef AF_ARRAY_HDF5_DATASET_H
#define AF_ARRAY_HDF5_DATASET_H

#include "array/hdf5/library.h"

typedef enum {
    AF_HDF5_ONE_RANGE, /* contiguous or compact; we cut it into chunks of whole rows */
    AF_HDF5_BTREE,
    AF_HDF5_OTHER_INDEX,
    AF_HDF5_EXTERNAL, /* these two are cut like one range */
    AF_HDF5_VIRTUAL,
} af_hdf5_storage;

typedef struct af_hdf5_stretch af_hdf5_stretch;
typedef struct af_hdf5_mapping af_hdf5_mapping;

typedef struct {
    af_array array;
    af_hdf5_file *file; /* retained; NULL until the dataset is found */
    af_hdf5_item item;
    af_hdf5_storage storage;
    hobj_ref_t address;   /* of the object header */
    uint64_t position;    /* of the range or the B-tree's root; AF_HDF5_NOWHERE if never written */
    bool raw_edge_chunks; /* chunks that reach past the array's edge skip the filters */
    af_cache_owner nodes;
    af_hdf5_stretch *stretches; /* external */
    size_t stretch_count;
    af_hdf5_mapping *mappings; /* virtual */
    size_t mapping_count;
    int64_t nested_mappings; /* with those of its sources, each time that they are used */
} af_hdf5_dataset;

#endif
