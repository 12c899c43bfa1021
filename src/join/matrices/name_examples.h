/* Gene names in messages. */
#ifndef AF_JOIN_MATRICES_NAME_EXAMPLES_H
#define AF_JOIN_MATRICES_NAME_EXAMPLES_H

#include "base/values.h"

/* Some names for a message. The zero value is empty. */
typedef struct {
    int64_t count;
    char text[512];
} af_name_examples;

void af_add_example(af_name_examples *examples, af_bytes name);

AF_MUST_USE annfeed_status af_find_repeated_names(const annfeed_values *names,
                                                  af_name_examples *repeated, annfeed_error *error);
annfeed_status af_fail_repeated_genes(const char *label, const af_name_examples *repeated,
                                      annfeed_error *error);

#endif
