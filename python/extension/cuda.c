/* Pins batches' memory through NVIDIA's driver, which torch, CuPy and JAX share. No Python is
 * involved, so any thread may do it, with or without the GIL. The driver is loaded only on request.
 */
#include "core.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CUDA_OK = 0,
    FOR_ALL_CONTEXTS = 1, /* CU_MEMHOSTREGISTER_PORTABLE */
};

/* Never freed, since memory may be unpinned until the process ends. */
typedef struct gpu {
    struct gpu *next;
    void *library;
    int index;
    pid_t process;
    void *context; /* the primary one, in which those libraries work */
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*register_memory)(void *memory, size_t size, unsigned flags);
    int (*unregister_memory)(void *memory);
} gpu;

static gpu *opened; /* under the GIL */
static gpu *_Atomic chosen;

#define FIND(function, library, name)                                                              \
    ((function) = __extension__(__typeof__(function)) dlsym(library, name))

static bool connect_to(gpu *self)
{
    int (*start)(unsigned flags);
    int (*get_device)(int *device, int index);
    int (*retain_context)(void **context, int device);
    int device;
    return FIND(start, self->library, "cuInit") && FIND(get_device, self->library, "cuDeviceGet") &&
           FIND(retain_context, self->library, "cuDevicePrimaryCtxRetain") &&
           FIND(self->push_context, self->library, "cuCtxPushCurrent_v2") &&
           FIND(self->pop_context, self->library, "cuCtxPopCurrent_v2") &&
           FIND(self->register_memory, self->library, "cuMemHostRegister_v2") &&
           FIND(self->unregister_memory, self->library, "cuMemHostUnregister") &&
           start(0) == CUDA_OK && get_device(&device, self->index) == CUDA_OK &&
           retain_context(&self->context, device) == CUDA_OK;
}

static gpu *open_gpu(const char *driver, int index)
{
    gpu wanted = {
        .next = opened, .library = dlopen(driver, RTLD_NOW), .index = index, .process = getpid()};
    for (gpu *each = opened; each; each = each->next) {
        if (each->library == wanted.library && each->index == index &&
            each->process == wanted.process)
            return each;
    }
    gpu *self = wanted.library && connect_to(&wanted) ? malloc(sizeof *self) : NULL;
    if (self)
        opened = memcpy(self, &wanted, sizeof *self);
    return self;
}

PyObject *core_pin_for_gpu(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *driver;
    int index;
    if (!PyArg_ParseTuple(args, "si", &driver, &index))
        return NULL;
    chosen = open_gpu(driver, index);
    return Py_NewRef(Py_None);
}

/* A forked child must not call its parent's driver. */
static bool enter(const gpu *self)
{
    return self && self->process == getpid() && self->push_context(self->context) == CUDA_OK;
}

static void leave(const gpu *self)
{
    void *context;
    self->pop_context(&context);
}

static void *pin(void *context, void *memory, size_t size)
{
    (void)context;
    gpu *self = chosen;
    if (!enter(self))
        return NULL;
    bool is_pinned = self->register_memory(memory, size, FOR_ALL_CONTEXTS) == CUDA_OK;
    leave(self);
    return is_pinned ? self : NULL;
}

static void unpin(void *ticket, void *memory)
{
    const gpu *self = ticket;
    if (enter(self)) {
        self->unregister_memory(memory);
        leave(self);
    }
}

const annfeed_pinning core_gpu_pinning = {.pin = pin, .unpin = unpin};
