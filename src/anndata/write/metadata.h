/* Writes the parts of an AnnData group that are small enough to hold: attributes, categories, var.
 * All of it in today's encodings, as stock anndata and annbatch read them. */
#ifndef AF_ANNDATA_WRITE_METADATA_H
#define AF_ANNDATA_WRITE_METADATA_H

#include "anndata/columns/column.h"
#include "annfeed/shuffle.h"
#include "array/zarr/writer.h"
#include "base/names.h"

/* Where things are written: names below are paths relative to the folder. */
typedef struct {
    const char *folder;
    af_encoder *encoder;
} af_destination;

/* A group of the encoding "anndata", "dict" or "raw". It lists as its members those of `nodes`,
 * the paths of all that the dataset will have, which lie directly in it. */
AF_MUST_USE annfeed_status af_write_group(af_destination to, const char *path, const char *encoding,
                                          const af_names *nodes, annfeed_error *error);

/* The group of a sparse matrix, whose arrays are written apart. */
AF_MUST_USE annfeed_status af_write_sparse_group(af_destination to, const char *path,
                                                 annfeed_layout layout, int64_t rows, int64_t width,
                                                 annfeed_error *error);

/* The format of a column's array of about that many rows: chunks of at most 4,096 numbers or 1,024
 * strings, each with a CRC-32C. */
af_array_format af_column_format(annfeed_dtype dtype, int64_t rows);

/* Finishes an array, marked as "array" or "string-array". */
AF_MUST_USE annfeed_status af_finish_array(af_destination to, af_array_writer *writer,
                                           annfeed_dtype dtype, int64_t rows, annfeed_error *error);
AF_MUST_USE annfeed_status af_finish_column(af_destination to, af_array_writer *writer,
                                            annfeed_dtype dtype, int64_t rows,
                                            af_column_default elsewhere, annfeed_error *error);

/* A whole array at once. Takes over `path`, the result of an allocation that may have failed. */
AF_MUST_USE annfeed_status af_write_array(af_destination to, char *path, annfeed_values items,
                                          annfeed_error *error);

/* The child of a frame that holds its index: the index's name, or "_index" if it has none that can
 * be used, because Zarr cannot hold it or a column has it too. */
const char *af_index_child(const char *name, const af_names *columns);

/* Below a column's path, where its values or codes lie: "", "values" or "codes". A nullable column
 * also has "mask". */
const char *af_column_values_child(const annfeed_column *column);

/* The type its values or codes are stored in: for codes the narrowest signed one, as in pandas. */
annfeed_dtype af_column_stored_dtype(const annfeed_column *column);

AF_MUST_USE annfeed_status af_write_frame_group(af_destination to, const char *path,
                                                const char *index_child, const af_names *columns,
                                                annfeed_error *error);

/* All of a column but the arrays that have an item for each row: its group and its categories. */
AF_MUST_USE annfeed_status af_write_column_group(af_destination to, const char *frame,
                                                 const annfeed_column *column,
                                                 annfeed_error *error);

/* Fails with ANNFEED_ERROR_FORMAT, giving the cause, unless a column can have this name. A slash or
 * a backslash in it makes groups within the frame, as in anndata. */
AF_MUST_USE annfeed_status af_check_column_name(const char *name, annfeed_error *error);

/* "frame/column/child", or without the child if that is ""; NULL when out of memory. */
char *af_column_path(const char *frame, const char *column, const char *child);

#endif
