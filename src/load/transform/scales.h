/* Each column's mean and standard deviation, checked and in the form that the kernels take. */
#ifndef AF_LOAD_TRANSFORM_SCALES_H
#define AF_LOAD_TRANSFORM_SCALES_H

#include "load/transform/stage.h"

/* Makes an af_column_scales the stage's state, if its transforms ask for scaling. `form` is that of
 * its output. */
AF_MUST_USE annfeed_status af_take_column_scales(af_stage *stage, const annfeed_matrix *form,
                                                 annfeed_error *error);

#endif
