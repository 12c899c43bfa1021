/* Input for the preshuffler from a source that can only be read from start to end. */
#ifndef ANNFEED_ROW_STREAM_H
#define ANNFEED_ROW_STREAM_H

#include "annfeed/table.h"

/* The next rows of one element: a matrix or a data frame. With neither, the element is only named,
 * and reported as left out. Blocks of one element agree in all but their length and categories. */
typedef struct {
    /* "X", "obs", "var", "raw/X", "raw/var", or a member of layers, obsm, obsp, varm, varp or uns,
     * such as "layers/counts". */
    const char *element;
    annfeed_matrix matrix; /* if its ndim is not 0. Of a CSC matrix, the next columns */

    /* As in annfeed_obs, but with a value for each row. Row names that are called like a column are
     * taken from that. Categories are united in the order in which they come. */
    size_t column_count;
    const annfeed_column *columns;
    const annfeed_values *values;
} annfeed_row_block;

typedef struct {
    const char *label; /* names it in messages */
    /* Fills in the zeroed block, whose memory must last until the next call, or leaves it at the
     * end. Elements may take turns in any order. Called on the calling thread. */
    annfeed_status (*next)(void *context, annfeed_row_block *block, annfeed_error *error);
    void *context;
} annfeed_row_stream;

/* Reads the stream once, a block at a time, into a new folder, which a failure removes again. Give
 * that to annfeed_shuffle as an input with the stream's label, and delete it afterwards. */
ANNFEED_API annfeed_status annfeed_row_stream_save(const annfeed_row_stream *stream,
                                                   const char *folder, annfeed_error *error);

#endif
