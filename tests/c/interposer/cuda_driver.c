/* Stands in for NVIDIA's driver, as far as annfeed uses it. It pins nothing, but knows what would
 * be pinned, and counts each call that the real one would refuse or that would be unsafe. */
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    OK = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    MOST_RANGES = 4096,
    DEVICE_HANDLE = 70,
};

int cuInit(unsigned flags);
int cuDeviceGet(int *device, int index);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxPushCurrent_v2(void *context);
int cuCtxPopCurrent_v2(void **context);
int cuMemHostRegister_v2(void *memory, size_t size, unsigned flags);
int cuMemHostUnregister(void *memory);
int holds(const void *memory, size_t size);

_Atomic int misuses, registrations, registered, refuses;

static struct {
    uintptr_t start, end;
} ranges[MOST_RANGES];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pid_t started_in;
static int primary;
static _Thread_local void *current;

static int judge(bool is_allowed)
{
    if (is_allowed && started_in == getpid())
        return OK;
    misuses++;
    return INVALID_VALUE;
}

int cuInit(unsigned flags)
{
    started_in = started_in ? started_in : getpid();
    return judge(flags == 0);
}

int cuDeviceGet(int *device, int index)
{
    *device = DEVICE_HANDLE;
    return judge(index == 0);
}

int cuDevicePrimaryCtxRetain(void **context, int device)
{
    *context = &primary;
    return judge(device == DEVICE_HANDLE);
}

int cuCtxPushCurrent_v2(void *context)
{
    bool was_empty = !current;
    current = context;
    return judge(was_empty && context == &primary);
}

int cuCtxPopCurrent_v2(void **context)
{
    *context = current;
    current = NULL;
    return judge(*context);
}

/* The range that overlaps this one, or else the number of ranges. */
static int find(uintptr_t start, size_t size)
{
    int at = 0;
    while (at < registered && (ranges[at].end <= start || start + size <= ranges[at].start))
        at++;
    return at;
}

static bool is_mapped(void *memory, size_t size)
{
    return msync(memory, size, MS_ASYNC) == 0;
}

int cuMemHostRegister_v2(void *memory, size_t size, unsigned flags)
{
    if (refuses)
        return OUT_OF_MEMORY;
    uintptr_t start = (uintptr_t)memory;
    pthread_mutex_lock(&mutex);
    int status = judge(current && flags == 1 && size > 0 && is_mapped(memory, size) &&
                       find(start, size) == registered && registered < MOST_RANGES);
    if (status == OK) {
        ranges[registered].start = start;
        ranges[registered++].end = start + size;
        registrations++;
    }
    pthread_mutex_unlock(&mutex);
    return status;
}

int cuMemHostUnregister(void *memory)
{
    pthread_mutex_lock(&mutex);
    int at = find((uintptr_t)memory, 1);
    int status = judge(current && at < registered && ranges[at].start == (uintptr_t)memory &&
                       is_mapped(memory, ranges[at].end - ranges[at].start));
    if (status == OK)
        ranges[at] = ranges[--registered];
    pthread_mutex_unlock(&mutex);
    return status;
}

int holds(const void *memory, size_t size)
{
    uintptr_t start = (uintptr_t)memory;
    pthread_mutex_lock(&mutex);
    int at = find(start, size);
    bool is_within = at < registered && ranges[at].start <= start && start + size <= ranges[at].end;
    pthread_mutex_unlock(&mutex);
    return is_within;
}
