#include "base/lock.h"

#include <pthread.h>

/* Each on a cache line of its own. */
static struct {
    _Alignas(64) pthread_mutex_t mutex;
} locks[AF_LOCK_COUNT];
static pthread_once_t prepared = PTHREAD_ONCE_INIT;

static void lock_all(void)
{
    for (int i = 0; i < AF_LOCK_COUNT; i++)
        pthread_mutex_lock(&locks[i].mutex);
}

static void unlock_all(void)
{
    for (int i = AF_LOCK_COUNT - 1; i >= 0; i--)
        pthread_mutex_unlock(&locks[i].mutex);
}

static void prepare(void)
{
    for (int i = 0; i < AF_LOCK_COUNT; i++)
        pthread_mutex_init(&locks[i].mutex, NULL);
    pthread_atfork(lock_all, unlock_all, unlock_all);
}

void af_lock(af_lock_id lock)
{
    pthread_once(&prepared, prepare);
    pthread_mutex_lock(&locks[lock].mutex);
}

void af_unlock(af_lock_id lock)
{
    pthread_mutex_unlock(&locks[lock].mutex);
}
