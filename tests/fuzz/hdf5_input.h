/* An HDF5 file as a target's input, for our own parsers alone. */
#ifndef TESTS_FUZZ_HDF5_INPUT_H
#define TESTS_FUZZ_HDF5_INPUT_H

#include "array/hdf5/check/check.h"
#include "fuzz/fuzz.h"
#include "support/hdf5_files.h"

/* `variant` has the flags of h5_create. The caller releases the object's store. */
static inline af_hdf5_file fuzz_hdf5_file(size_t variant, af_bytes bytes)
{
    size_t width = variant & H5_SHORT_ADDRESSES ? 4 : 8;
    return (af_hdf5_file){.object = fuzz_object(bytes),
                          .base = variant & H5_USER_BLOCK ? 1024 : 0,
                          .address_size = width,
                          .length_size = width};
}

#endif
