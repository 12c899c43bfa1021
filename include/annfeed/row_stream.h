/* Input for the preshuffler from a source that can only be read from start to end. */
#ifndef ANNFEED_ROW_STREAM_H
#define ANNFEED_ROW_STREAM_H

#include "annfeed/file.h"

/* A list of numbers for each row, as Arrow holds them. */
typedef struct {
    annfeed_dtype dtype;
    const void *items;
    const int64_t *starts; /* of each list among the items, and then the end of the last */
} annfeed_lists;

/* The next rows of one element: a matrix or a data frame. With neither, the element is only named,
 * and reported as left out. Blocks of one element agree in all but their length and categories. */
typedef struct {
    /* "X", "obs", "var", "raw/X", "raw/var", or a member of layers, obsm, obsp, varm, varp or uns,
     * such as "layers/counts". A MuData object has no X, but those after "mod/NAME/" for
     * each modality, and "obsmap/NAME" if names of cells repeat. Beside an X,
     * a member of mod is left out. */
    const char *element;
    annfeed_matrix matrix; /* if its ndim is not 0. Of a CSC matrix, the next columns */

    /* As in annfeed_obs, but with a value for each row. Row names that are called like a column are
     * taken from that. Categories are united in the order in which they come. */
    size_t column_count;
    const annfeed_column *columns;
    const annfeed_values *values;

    /* The matrix stays as it is until the shuffle returns, so it is read where it lies. */
    bool is_resident;

    /* In place of a matrix, if the stream has `genes`: for each of so many rows, tokens in any
     * order and a value for each. A token below all that the genes have is a marker, and is
     * dropped. */
    int64_t list_count;
    annfeed_lists tokens;
    annfeed_lists token_values;

    /* At the end of a stream without a version: it is to be opened again, as a further input. */
    bool is_followed;
} annfeed_row_block;

/* A var as in a block, and the token that stands for each of its genes. */
typedef struct {
    size_t column_count;
    const annfeed_column *columns;
    const annfeed_values *values;
    const int64_t *tokens;
} annfeed_stream_genes;

/* The shuffle opens one stream at a time, and reads it once, on the calling thread. */
typedef struct {
    /* Its name in messages. An input without a label gets this and a hash of its content. */
    const char *name;
    /* Sets `reader` for the other two functions. Without it, they are given the context. */
    annfeed_status (*open)(void *context, void **reader, annfeed_error *error);
    /* Fills in the zeroed block, whose memory must last until the next call, or leaves it at the
     * end. Elements may take turns in any order. */
    annfeed_status (*next)(void *reader, annfeed_row_block *block, annfeed_error *error);
    void (*close)(void *reader); /* however the reading ends; may be NULL */
    void *context;

    /* For a stream that is backed by files: any text that changes whenever its blocks would, such
     * as paths, sizes, dates and settings. A resumed run then does not open it again, and
     * with a runner it is a worker that reads it. */
    const char *version;

    /* The path or store that its rows were read from, if any. What a collection there remembers of
     * them, such as their totals, is carried over by row name. */
    const char *origin;
    annfeed_store *origin_store;

    /* NULL, or its var, which it then does not give. Streams with the
     * same pointer share one copy. */
    const annfeed_stream_genes *genes;
} annfeed_row_stream;

/* Reads a stream into memory, for a loader to take like a file. Resident matrices are not copied,
 * and must outlast the file and all that is made of it. */
ANNFEED_API annfeed_status annfeed_file_open_stream(const annfeed_row_stream *stream,
                                                    annfeed_file **file, annfeed_error *error);

#endif
