/* Describes a dataset of any storage as an array. */
#ifndef AF_ARRAY_HDF5_BACKEND_BACKEND_H
#define AF_ARRAY_HDF5_BACKEND_BACKEND_H

#include "array/hdf5/check/check.h"
#include "array/hdf5/linked/external.h"
#include "array/hdf5/linked/virtual.h"

extern const af_array_backend AF_HDF5_BACKEND;

/* Fills in a dataset that has its file, for af_array_prepare. `field` is -1 for all of an item. */
AF_MUST_USE annfeed_status af_hdf5_describe_dataset(af_hdf5_session *session, hid_t id, int field,
                                                    af_hdf5_dataset *dataset, annfeed_error *error);

/* The part of that which says where the items lie, given their size. */
AF_MUST_USE annfeed_status af_hdf5_describe_storage(af_hdf5_session *session, hid_t id,
                                                    hid_t creation, af_hdf5_dataset *dataset,
                                                    annfeed_error *error);

#endif
