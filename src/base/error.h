/* Reporting failure. A message reads "file: element: cause; what to do": the layer that finds the
 * cause writes it, and callers that know more put their context in front. */
#ifndef AF_BASE_ERROR_H
#define AF_BASE_ERROR_H

#include <stdatomic.h>

#include "annfeed/common.h"

#define AF_MUST_USE __attribute__((warn_unused_result))
#define AF_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define AF_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Early return, for functions that own nothing at that point. */
#define AF_TRY(call)                                                                               \
    do {                                                                                           \
        annfeed_status af_tried = (call);                                                          \
        if (af_tried != ANNFEED_OK)                                                                \
            return af_tried;                                                                       \
    } while (0)

/* The same for functions with a `status` variable and a `done` label that cleans up. */
#define AF_CHECK(call)                                                                             \
    do {                                                                                           \
        status = (call);                                                                           \
        if (status != ANNFEED_OK)                                                                  \
            goto done;                                                                             \
    } while (0)

/* Records a failure and yields its status. ANNFEED_ERROR_CORRUPT gets its advice appended, as that
 * is always the same. A macro, so that analysers see which status comes back. */
#define af_fail(error, code, ...) (af_error_set((error), (code), __VA_ARGS__), (code))
#define af_fail_memory(error) af_fail((error), ANNFEED_ERROR_MEMORY, "out of memory")

/* As af_fail, followed by ": " and the text for an errno value. */
#define af_fail_system(error, number, ...)                                                         \
    (af_error_set_system((error), (number), __VA_ARGS__), af_status_of_errno(number))

void af_error_set(annfeed_error *error, annfeed_status status, const char *format, ...)
    AF_PRINTF(3, 4);
void af_error_set_system(annfeed_error *error, int number, const char *format, ...) AF_PRINTF(3, 4);
void af_error_prepend(annfeed_error *error, const char *format, ...) AF_PRINTF(2, 3);

annfeed_status af_status_of_errno(int number);

/* The first failure among tasks that run side by side. Read `error` once they have all ended. */
typedef struct {
    atomic_bool failed;
    annfeed_error error;
} af_outcome;

static inline void af_outcome_note(af_outcome *outcome, annfeed_status status,
                                   const annfeed_error *error)
{
    if (status != ANNFEED_OK && !atomic_exchange(&outcome->failed, true))
        outcome->error = *error;
}

static inline annfeed_status af_outcome_status(const af_outcome *outcome, annfeed_error *error)
{
    if (outcome->failed && error)
        *error = outcome->error;
    return outcome->failed ? outcome->error.status : ANNFEED_OK;
}

/* Passes `call`'s status on, with "context: " put before its message if it failed. */
#define af_in_context(call, error, ...)                                                            \
    __extension__({                                                                                \
        annfeed_status af_inner = (call);                                                          \
        if (af_inner != ANNFEED_OK)                                                                \
            af_error_prepend((error), __VA_ARGS__);                                                \
        af_inner;                                                                                  \
    })

#endif
