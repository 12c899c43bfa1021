#include "base/latch.h"

#include "base/platform.h"

void af_latch_init(af_latch *latch)
{
    af_condition_init(&latch->opened);
    pthread_mutex_init(&latch->mutex, NULL);
    latch->is_open = false;
}

void af_latch_destroy(af_latch *latch)
{
    pthread_cond_destroy(&latch->opened);
    pthread_mutex_destroy(&latch->mutex);
}

static void set(af_latch *latch, bool is_open)
{
    pthread_mutex_lock(&latch->mutex);
    latch->is_open = is_open;
    pthread_cond_signal(&latch->opened);
    pthread_mutex_unlock(&latch->mutex);
}

void af_latch_open(af_latch *latch)
{
    set(latch, true);
}

void af_latch_close(af_latch *latch)
{
    set(latch, false);
}

bool af_latch_wait(af_latch *latch, int64_t deadline)
{
    pthread_mutex_lock(&latch->mutex);
    while (!latch->is_open && af_condition_wait(&latch->opened, &latch->mutex, deadline)) {
    }
    bool is_open = latch->is_open;
    pthread_mutex_unlock(&latch->mutex);
    return is_open;
}
