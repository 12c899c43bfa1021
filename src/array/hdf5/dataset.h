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

extern const af_array_backend AF_HDF5_BACKEND;

/* Fills in a dataset that has its file, for af_array_prepare. `field` is -1 for all of an item. */
AF_MUST_USE annfeed_status af_hdf5_describe_dataset(af_hdf5_session *session, hid_t id, int field,
                                                    af_hdf5_dataset *dataset, annfeed_error *error);

/* The part of that which says where the items lie, given their size. */
AF_MUST_USE annfeed_status af_hdf5_describe_storage(af_hdf5_session *session, hid_t id,
                                                    hid_t creation, af_hdf5_dataset *dataset,
                                                    annfeed_error *error);

/* external.c: finds the files that hold the dataset's `needed` bytes. */
AF_MUST_USE annfeed_status af_hdf5_open_stretches(hid_t creation, uint64_t needed,
                                                  af_hdf5_dataset *dataset, annfeed_error *error);

/* Turns a range of the dataset's bytes into one of a file. If it spans files, it is left as it is,
 * to be fetched. */
AF_MUST_USE annfeed_status af_hdf5_locate_external(const af_hdf5_dataset *dataset,
                                                   af_chunk_place *place, annfeed_error *error);
AF_MUST_USE annfeed_status af_hdf5_fetch_external(const af_hdf5_dataset *dataset,
                                                  const af_chunk_place *place, af_buffer *stored,
                                                  annfeed_error *error);
void af_hdf5_free_stretches(af_hdf5_dataset *dataset);

#endif
