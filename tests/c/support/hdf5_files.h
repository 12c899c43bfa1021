/* Writes HDF5 files with libhdf5, and checks what annfeed reads from them. */
#ifndef TEST_SUPPORT_HDF5_FILES_H
#define TEST_SUPPORT_HDF5_FILES_H

#include <hdf5.h>

#include "array/tree.h"
#include "support/outcome.h"
#include "support/scratch_dir.h"

/* The ways a file can be laid out, as flags. */
enum {
    H5_USER_BLOCK = 1,
    H5_SHORT_ADDRESSES = 2,
    H5_SMALL_NODES = 4, /* four chunks to a B-tree node */
    H5_VERSION_18 = 8,  /* version-2 object headers */
    H5_VERSION_LATEST = 16,
};

#define H5_VARIANT_COUNT 6
extern const unsigned H5_VARIANTS[H5_VARIANT_COUNT];

/* The one file that a test works on, in its scratch folder. */
#define H5_PATH "data.h5"

hid_t h5_create(unsigned variant);

/* Closes the file and all that is open in it, then opens it as a tree. */
af_tree *h5_finish(hid_t file);
af_tree *h5_open(void);

/* `items` may be NULL, to leave the dataset unwritten. No dimensions make a scalar. */
hid_t h5_write(hid_t file, const char *name, hid_t type, int ndim, const hsize_t *shape,
               hid_t creation, const void *items);
hid_t h5_write_vector(hid_t file, const char *name, hid_t type, hsize_t length, hid_t creation,
                      const void *items);
hid_t h5_chunked(hsize_t length);
hid_t h5_string_type(size_t size);

af_array *h5_array(af_tree *tree, const char *path);

annfeed_status h5_read(const af_array *array, af_values *values, annfeed_error *error);
void h5_assert_numbers(af_tree *tree, const char *path, annfeed_dtype dtype, const void *expected,
                       size_t size);
void h5_assert_strings(af_tree *tree, const char *path, const char *const *expected, int64_t count);

/* Opens the file and reads the element, which must fail with a message that has `words`. */
void h5_assert_refused(const char *path, annfeed_status status, const char *words);

/* The position of the nth occurrence of `text` in the file, counted from 0. */
long h5_find(const char *text, int nth);

/* Exchanges `size` bytes of the file with `bytes`, so that a second call undoes the first. */
void h5_exchange(long position, void *bytes, size_t size);

#endif
