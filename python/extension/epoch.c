/* Epoch: an iterator over the batches of one pass. The library's epoch serves one thread at a
 * time: the one that holds the GIL, or else the one that set `waiting`. */
#include "core.h"

#include <time.h>
#include <unistd.h>

/* How long Ctrl-C may go unnoticed. */
static const double WAIT_SLICE_SECONDS = 0.1;

typedef struct {
    PyObject base;
    annfeed_epoch *epoch; /* NULL once closed */
    PyObject *loader;     /* keeps the Python arrays that the threads read */
    const annfeed_table *obs;
    pid_t process;
    bool waiting;
} epoch_object;

static void wait_for_waiter(epoch_object *self)
{
    const struct timespec millisecond = {.tv_nsec = 1000000};
    /* A fork leaves the waiting thread behind. */
    while (self->waiting && self->process == getpid())
        CORE_UNLOCKED(nanosleep(&millisecond, NULL));
}

/* False with an exception, or without one when the epoch is closed. */
static bool take_turn(epoch_object *self)
{
    if (self->process != getpid()) {
        PyErr_SetString(PyExc_RuntimeError, "this iterator was made before the process forked; "
                                            "call iter() on the loader again");
        return false;
    }
    wait_for_waiter(self);
    return self->epoch != NULL;
}

static void stop(epoch_object *self)
{
    annfeed_epoch *epoch = self->epoch;
    self->epoch = NULL;
    wait_for_waiter(self);
    if (epoch)
        CORE_UNLOCKED(annfeed_epoch_free(epoch));
}

static void epoch_dealloc(PyObject *object)
{
    epoch_object *self = (epoch_object *)object;
    stop(self);
    Py_XDECREF(self->loader);
    core_object_free(object);
}

static PyObject *epoch_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *loader, *plan = NULL;
    if (!PyArg_ParseTuple(args, "O!|O!", core_loader_class.type, &loader, core_plan_class.type,
                          &plan))
        return NULL;
    epoch_object *self = (epoch_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->loader = Py_NewRef(loader);
    self->obs =
        annfeed_source_obs(core_pointer(PyTuple_GetItem(((core_handle *)loader)->owner, 0)));
    self->process = getpid();
    if (CORE_CALL_UNLOCKED(annfeed_epoch_begin, core_pointer(loader),
                           plan ? core_pointer(plan) : NULL, &self->epoch))
        return &self->base;
    Py_DECREF(&self->base);
    return NULL;
}

/* A batch that is ready is taken without releasing the GIL: getting that back from a busy thread
 * takes milliseconds. */
static PyObject *epoch_next(PyObject *object)
{
    epoch_object *self = (epoch_object *)object;
    while (take_turn(self)) {
        annfeed_epoch *epoch = self->epoch;
        if (annfeed_epoch_wait(epoch, 0)) {
            annfeed_batch *batch;
            bool taken = CORE_CALL(annfeed_epoch_next, epoch, &batch) && batch;
            return taken ? core_batch(batch, core_pointer(self->loader), self->obs) : NULL;
        }
        self->waiting = true;
        CORE_UNLOCKED(annfeed_epoch_wait(epoch, WAIT_SLICE_SECONDS));
        self->waiting = false;
        if (PyErr_CheckSignals() < 0)
            break;
    }
    return NULL;
}

static PyObject *has_room(PyObject *object, PyObject *Py_UNUSED(args))
{
    epoch_object *self = (epoch_object *)object;
    bool room = take_turn(self) && annfeed_epoch_has_room(self->epoch);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(room);
}

static PyObject *at_hand(PyObject *object, PyObject *Py_UNUSED(args))
{
    epoch_object *self = (epoch_object *)object;
    int64_t count = take_turn(self) ? annfeed_epoch_at_hand(self->epoch) : 0;
    return PyErr_Occurred() ? NULL : PyLong_FromLongLong(count);
}

static bool sizes_add_up(const int64_t *sizes, int64_t count, int64_t total)
{
    for (int64_t batch = 0; batch < count; batch++) {
        if (sizes[batch] < 0 || sizes[batch] > total)
            return false;
        total -= sizes[batch];
    }
    return total == 0;
}

static PyObject *submit(PyObject *object, PyObject *args)
{
    epoch_object *self = (epoch_object *)object;
    Py_buffer rows, sizes;
    if (!PyArg_ParseTuple(args, "y*y*", &rows, &sizes))
        return NULL;
    if (take_turn(self)) {
        int64_t batch_count = sizes.len / (Py_ssize_t)sizeof(int64_t);
        if (!sizes_add_up(sizes.buf, batch_count, rows.len / (Py_ssize_t)sizeof(int64_t)))
            PyErr_SetString(PyExc_ValueError, "the batch sizes do not add up to the rows");
        else
            CORE_CALL(annfeed_epoch_submit, self->epoch, rows.buf, sizes.buf, batch_count);
    }
    PyBuffer_Release(&sizes);
    PyBuffer_Release(&rows);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *seed(PyObject *object, PyObject *args)
{
    epoch_object *self = (epoch_object *)object;
    unsigned long long value;
    long long next_batch;
    if (PyArg_ParseTuple(args, "KL", &value, &next_batch) && take_turn(self))
        annfeed_epoch_seed(self->epoch, value, next_batch);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *close_epoch(PyObject *object, PyObject *Py_UNUSED(args))
{
    stop((epoch_object *)object);
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"has_room", has_room, METH_NOARGS, NULL}, {"at_hand", at_hand, METH_NOARGS, NULL},
    {"submit", submit, METH_VARARGS, NULL},    {"seed", seed, METH_VARARGS, NULL},
    {"close", close_epoch, METH_NOARGS, NULL}, {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, CORE_SLOT(epoch_new)},
    {Py_tp_dealloc, CORE_SLOT(epoch_dealloc)},
    {Py_tp_iter, CORE_SLOT(PyObject_SelfIter)},
    {Py_tp_iternext, CORE_SLOT(epoch_next)},
    {Py_tp_methods, methods},
    {0},
};

core_class core_epoch_class = {.spec = {"annfeed._core.Epoch", sizeof(epoch_object), 0, 0, slots}};
