/* A contiguous dataset whose bytes are stretches of other files, end to end. */
#ifndef AF_ARRAY_HDF5_LINKED_EXTERNAL_H
#define AF_ARRAY_HDF5_LINKED_EXTERNAL_H

#include "array/hdf5/dataset.h"

/* Finds the files that hold the dataset's `needed` bytes. */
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
