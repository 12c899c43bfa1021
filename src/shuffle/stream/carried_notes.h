/* Takes what a collection keeps of its inputs past a caller who has made other rows of its rows. */
#ifndef AF_SHUFFLE_STREAM_CARRIED_NOTES_H
#define AF_SHUFFLE_STREAM_CARRIED_NOTES_H

#include "annfeed/row_stream.h"
#include "dataset/file.h"

typedef annfeed_status af_put_block(void *context, const annfeed_row_block *block,
                                    annfeed_error *error);

/* Puts the notes of `source` for the AnnData object at the root of `rows`. Rows and genes are found
 * by name. A matrix gets the totals of one that all its rows still add up to, and else none. */
AF_MUST_USE annfeed_status af_carry_notes(const annfeed_file *source, af_tree *rows,
                                          af_put_block *put, void *context, annfeed_error *error);

#endif
