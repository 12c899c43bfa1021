/* The threads of a long call. The calling thread only waits and reports, so that the observer is
 * heard, and can cancel, whatever the threads are doing. */
#ifndef AF_PARALLEL_PARALLEL_H
#define AF_PARALLEL_PARALLEL_H

#include "annfeed/shuffle.h"
#include "array/reader.h"
#include "codec/encoder.h"

#define AF_REMOTE_THREADS 32 /* by default, where they spend their time waiting for a server */

/* One thread's tools. The buffers are for a task to use as it likes. */
typedef struct {
    af_reader reader;
    af_encoder *encoder;
    af_decoder *decoder;
    af_buffer packet; /* see spill.h */
    af_buffer buffers[3];
} af_thread_tools;

typedef struct af_parallel af_parallel;
typedef annfeed_status af_task(void *context, int64_t task, af_thread_tools *tools,
                               annfeed_error *error);

AF_MUST_USE annfeed_status af_parallel_create(int threads, const annfeed_observer *observer,
                                              af_parallel **parallel, annfeed_error *error);
void af_parallel_free(af_parallel *parallel);
int af_parallel_size(const af_parallel *parallel);

/* Runs tasks 0 .. count - 1, starting them in order. After a failure or a cancellation no more are
 * started, and that is what it returns. */
AF_MUST_USE annfeed_status af_parallel_run(af_parallel *parallel, int64_t count, af_task *task,
                                           void *context, annfeed_error *error);

/* The same, but the tasks before one that fails are finished, and the failure is that of the first.
 * It thus does not depend on timing. */
AF_MUST_USE annfeed_status af_parallel_run_ordered(af_parallel *parallel, int64_t count,
                                                   af_task *task, void *context,
                                                   annfeed_error *error);

/* How many of `count` inputs to open at once, given that many threads for other work and the most
 * that are useful for any of them. */
int af_opening_threads(size_t count, int threads, int useful);

/* For a long task to call now and then: fails once the run has failed or been cancelled. */
AF_MUST_USE annfeed_status af_parallel_check(const af_parallel *parallel, annfeed_error *error);

/* The calling thread's own tools. */
af_thread_tools *af_parallel_leader(af_parallel *parallel);

/* Frees all threads' scratch memory, so that one phase's does not count against the next. */
void af_parallel_rest(af_parallel *parallel);

/* Begins a phase of `rows` rows that ends when `until` of the whole work is done. */
void af_parallel_begin_phase(af_parallel *parallel, const char *name, int64_t rows, double until);
void af_parallel_advance(af_parallel *parallel, int64_t rows); /* from any thread */

/* Calls the observer if that is due; fails if it cancels. For the calling thread. */
AF_MUST_USE annfeed_status af_parallel_report(af_parallel *parallel, annfeed_error *error);

/* Passes a message to the observer. For the calling thread. */
void af_notify(const annfeed_observer *observer, bool is_warning, const char *format, ...)
    AF_PRINTF(3, 4);

#endif
