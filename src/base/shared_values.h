/* Lists that many files repeat, such as a column's categories, held once for the process. */
#ifndef AF_BASE_SHARED_VALUES_H
#define AF_BASE_SHARED_VALUES_H

#include "base/values.h"

typedef struct af_shared_values af_shared_values;

/* Takes over `values` and leaves a copy of the shared struct there, which must be neither changed
 * nor freed. Equal lists get the same `shared`. A failure changes nothing. */
AF_MUST_USE annfeed_status af_values_share(af_values *values, af_shared_values **shared,
                                           annfeed_error *error);
void af_shared_values_release(af_shared_values *shared); /* accepts NULL */

#endif
