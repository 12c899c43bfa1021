/* Finds what each AnnData object among a shuffle's inputs holds, and which of that is kept. */
#ifndef AF_SHUFFLE_INPUTS_CONTENTS_H
#define AF_SHUFFLE_INPUTS_CONTENTS_H

#include "shuffle/inputs/inputs.h"

/* Makes `inputs->parts`, once they are counted, and reports what is left out. */
AF_MUST_USE annfeed_status af_open_contents(af_inputs *inputs,
                                            const annfeed_shuffle_options *options,
                                            af_parallel *parallel, annfeed_error *error);

#endif
