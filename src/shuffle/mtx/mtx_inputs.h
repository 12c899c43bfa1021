/* The inputs of a shuffle, with a stream for each 10x mtx sample in the place of its path. */
#ifndef AF_SHUFFLE_MTX_MTX_INPUTS_H
#define AF_SHUFFLE_MTX_MTX_INPUTS_H

#include "annfeed/shuffle.h"
#include "base/memory.h"

/* The zero value can be freed, as can what a failed call leaves. */
typedef struct {
    const annfeed_shuffle_input *items;
    size_t count;
    af_buffer memory;
} af_mtx_inputs;

/* Borrows what the given inputs point to. Relative paths start from `folder`. */
AF_MUST_USE annfeed_status af_mtx_inputs_find(const annfeed_shuffle_input *given, size_t count,
                                              const char *folder, annfeed_folders allowed,
                                              af_mtx_inputs *inputs, annfeed_error *error);
void af_mtx_inputs_free(af_mtx_inputs *inputs);

#endif
