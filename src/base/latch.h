/* Lets one thread wait until another says that something is done. */
#ifndef AF_BASE_LATCH_H
#define AF_BASE_LATCH_H

#include <pthread.h>

#include "annfeed/common.h"

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t opened;
    bool is_open;
} af_latch;

void af_latch_init(af_latch *latch); /* closed */
void af_latch_destroy(af_latch *latch);
void af_latch_open(af_latch *latch);
void af_latch_close(af_latch *latch);

/* False if it is still closed at the deadline, a time by af_nanoseconds. */
bool af_latch_wait(af_latch *latch, int64_t deadline);

#endif
