/* What to offer in place of a name or a value that does not exist. */
#ifndef AF_BASE_SUGGESTIONS_H
#define AF_BASE_SUGGESTIONS_H

#include "base/names.h"
#include "base/values.h"

enum {
    AF_SUGGESTED = 5,
    AF_SUGGESTED_BYTES = 160
};

/* The candidates that are spelled most like `wanted`, the nearest first. Set `wanted`. */
typedef struct {
    af_bytes wanted;
    size_t count;
    struct {
        size_t distance;
        char text[AF_SUGGESTED_BYTES];
    } items[AF_SUGGESTED];
    char advice[AF_SUGGESTED * (AF_SUGGESTED_BYTES + 4) + 32];
} af_suggestions;

void af_suggest(af_suggestions *found, af_bytes candidate);
void af_suggest_names(af_suggestions *found, const af_names *candidates);

/* Such as `the nearest are "a", "b"`. It lasts as long as `found`. */
const char *af_suggestions_text(af_suggestions *found);

#endif
