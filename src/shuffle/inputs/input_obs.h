/* An input's obs as the shuffle sees it: renamed, with its constants, and with src_path. */
#ifndef AF_SHUFFLE_INPUTS_INPUT_OBS_H
#define AF_SHUFFLE_INPUTS_INPUT_OBS_H

#include "shuffle/inputs/inputs.h"

/* `columns` go by their new names, and src_path is open only if they choose it. `set_aside` is NULL
 * to drop an input's own column of that name, or gains the name under which it is kept. Release the
 * frame also after a failure. */
AF_MUST_USE annfeed_status af_input_obs_open(const af_input *input, const af_input_part *part,
                                             annfeed_renames renames, annfeed_selection columns,
                                             af_names *set_aside, af_dataframe **obs,
                                             annfeed_error *error);

/* Once all parts are open, refuses a rename that none of the new ones needed. */
AF_MUST_USE annfeed_status af_check_renames_used(const af_inputs *inputs, annfeed_renames renames,
                                                 annfeed_error *error);

#endif
