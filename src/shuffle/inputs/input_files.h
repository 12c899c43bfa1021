/* Opens the files of a shuffle's inputs, side by side. */
#ifndef AF_SHUFFLE_INPUTS_INPUT_FILES_H
#define AF_SHUFFLE_INPUTS_INPUT_FILES_H

#include "shuffle/inputs/inputs.h"

/* As many as the memory affords. */
int af_input_openers(const annfeed_shuffle_input *given, size_t count,
                     const annfeed_shuffle_options *options);

/* Sets what each of `inputs->items` says of its file, the base first, but for the streams. */
AF_MUST_USE annfeed_status af_open_input_files(const annfeed_shuffle_input *given, size_t count,
                                               const annfeed_shuffle_input *base,
                                               const annfeed_shuffle_options *options,
                                               af_parallel *parallel, af_inputs *inputs,
                                               annfeed_error *error);

#endif
