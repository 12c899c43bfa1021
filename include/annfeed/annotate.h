/* Gives a collection new columns of obs or a new array in obsm, without rewriting its matrices. */
#ifndef ANNFEED_ANNOTATE_H
#define ANNFEED_ANNOTATE_H

#include "annfeed/row_stream.h"
#include "annfeed/shuffle.h"

typedef struct {
    bool overwrite;       /* replace what has the same name, unless annfeed relies on it */
    annfeed_store *store; /* where the collection lies, in place of its path */
    const char *tmp_dir;  /* for a store: what is added waits there, or in the system's */
    annfeed_folders allow_files;
    annfeed_observer observer;
} annfeed_annotate_options;

/* The stream gives one element, with an entry for each row of the collection, in stored order:
 * "obs" as a data frame, whose row names are not used, or "obsm/NAME" as a dense array. Its blocks
 * have any sizes, and agree in all else, even in their categories. It is opened only once the
 * collection is this writer's, so it may look up the order of the rows then.
 *
 * However the call ends, all datasets have the addition or none has. Another writer is
 * ANNFEED_ERROR_REFUSED, as is a name that is taken. */
ANNFEED_API annfeed_status annfeed_annotate(const char *collection,
                                            const annfeed_row_stream *stream,
                                            const annfeed_annotate_options *options,
                                            annfeed_error *error);

#endif
