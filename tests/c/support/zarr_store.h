/* Hand-written Zarr stores, in the folder "s" of a scratch folder. In their JSON, ' stands for ".
 */
#ifndef TEST_SUPPORT_ZARR_STORE_H
#define TEST_SUPPORT_ZARR_STORE_H

#include "array/tree.h"

#define V2_GROUP "{'zarr_format':2}"
#define V3_GROUP "{'zarr_format':3,'node_type':'group'}"
#define V3_CHUNKS(shape) "'chunk_grid':{'name':'regular','configuration':{'chunk_shape':" shape "}}"
#define V3_SHARDS(shape, codecs, more)                                                             \
    "'codecs':[{'name':'sharding_indexed','configuration':{'chunk_shape':" shape                   \
    ",'codecs':" codecs "," more "}}]"
#define CHECKED_INDEX "'index_codecs':['bytes','crc32c']"

void write_json(const char *path, const char *format, ...) AF_PRINTF(2, 3);

/* Writes a store with the array "x": ten int32 in chunks of four, uncompressed, except as the JSON
 * members in `changes` say. */
void write_array(int version, const char *changes);

af_tree *open_tree(void);
annfeed_status try_array(af_array **array, annfeed_error *error);

/* Writes the array and opens it. */
af_array *make_array(int version, const char *changes);

#endif
