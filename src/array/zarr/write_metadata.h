/* The zarr.json of an array that is being written. */
#ifndef AF_ARRAY_ZARR_WRITE_METADATA_H
#define AF_ARRAY_ZARR_WRITE_METADATA_H

#include "array/zarr/writer.h"

/* encoding.c: the Zarr v3 codec for a step, as JSON text that the caller frees; NULL when out of
 * memory. */
char *af_zarr_describe_step(const af_encoding_step *step, annfeed_dtype dtype);

AF_MUST_USE annfeed_status af_zarr_write_array_metadata(const char *folder,
                                                        const af_array_format *format,
                                                        json_object *attributes,
                                                        annfeed_error *error);

#endif
