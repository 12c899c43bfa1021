/* Store: data that Python serves. The library's threads only queue their requests, so they never
 * need the GIL; Python's take them from the queue. */
#include "core.h"

#include <pthread.h>
#include <stdlib.h>

#include "program.h"

/* A request or, without one, the news that a store is gone. */
typedef struct entry {
    struct entry *next;
    Py_ssize_t token;
    annfeed_request *request;
} entry;

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t has_entries;
    entry *first;
    entry *last;
} queue = {.mutex = PTHREAD_MUTEX_INITIALIZER, .has_entries = PTHREAD_COND_INITIALIZER};

/* The parent's requests are awaited by threads that the child does not have. */
static void empty_queue_in_child(void)
{
    pthread_mutex_init(&queue.mutex, NULL);
    pthread_cond_init(&queue.has_entries, NULL);
    queue.first = queue.last = NULL;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, empty_queue_in_child);
}

static void fail(annfeed_request *request, annfeed_status status, const char *message)
{
    annfeed_request_answer(request, &(annfeed_answer){.status = status, .message = message});
}

static void submit(void *token, annfeed_request *request)
{
    entry *added = malloc(sizeof *added);
    if (!added) {
        if (request)
            fail(request, ANNFEED_ERROR_MEMORY, "out of memory");
        return;
    }
    *added = (entry){.token = (Py_ssize_t)token, .request = request};
    pthread_mutex_lock(&queue.mutex);
    *(queue.first ? &queue.last->next : &queue.first) = added;
    queue.last = added;
    pthread_cond_signal(&queue.has_entries);
    pthread_mutex_unlock(&queue.mutex);
}

static void announce_release(void *token)
{
    submit(token, NULL);
}

/* Only a thread that came from Python looks for Ctrl-C. The exception stays set until its call
 * returns. */
static bool is_interrupted(void *token)
{
    (void)token;
    if (!PyGILState_GetThisThreadState())
        return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool interrupted = cli_is_interrupted() || PyErr_Occurred() || PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return interrupted;
}

static PyObject *store_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)type, (void)keywords;
    const char *name;
    Py_ssize_t token;
    int can_list;
    if (!PyArg_ParseTuple(args, "snp", &name, &token, &can_list))
        return NULL;
    annfeed_store_table table = {submit, is_interrupted, announce_release, can_list};
    annfeed_store *store;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the context is only ever a number */
    if (!CORE_CALL(annfeed_store_create, name, &table, (void *)token, &store))
        return NULL;
    return core_handle_new(&core_store_class, store, NULL);
}

CORE_HANDLE_CLASS(store, "Store", annfeed_store_free, 0, {Py_tp_new, CORE_SLOT(store_new)});

int core_place_parse(PyObject *value, void *result)
{
    core_place *place = result;
    *place = (core_place){0};
    if (!Py_IS_TYPE(value, core_store_class.type))
        return PyArg_Parse(value, "y", &place->path);
    place->store = core_pointer(value);
    return true;
}

/* Request */

static void drop_request(void *request)
{
    if (request)
        fail(request, ANNFEED_ERROR_IO, "the request was dropped without an answer");
}

static PyObject *give(PyObject *self, const annfeed_answer *answer)
{
    annfeed_request *request = core_pointer(self);
    ((core_handle *)self)->pointer = NULL;
    if (request)
        CORE_UNLOCKED(annfeed_request_answer(request, answer));
    return Py_NewRef(Py_None);
}

static PyObject *answer_request(PyObject *self, PyObject *args)
{
    annfeed_answer answer = {0};
    Py_buffer bytes;
    if (!PyArg_ParseTuple(args, "O&kky*", core_flag_parse, &answer.exists, &answer.size,
                          &answer.version, &bytes))
        return NULL;
    answer.bytes = bytes.buf;
    answer.byte_count = (size_t)bytes.len;
    PyObject *result = give(self, &answer);
    PyBuffer_Release(&bytes);
    return result;
}

static PyObject *fail_request(PyObject *self, PyObject *args)
{
    const char *message;
    int is_refused;
    if (!PyArg_ParseTuple(args, "sp", &message, &is_refused))
        return NULL;
    return give(self,
                &(annfeed_answer){.status = is_refused ? ANNFEED_ERROR_REFUSED : ANNFEED_ERROR_IO,
                                  .message = message});
}

static PyObject *is_cancelled(PyObject *self, PyObject *Py_UNUSED(args))
{
    const annfeed_request *request = core_pointer(self);
    return PyBool_FromLong(!request || annfeed_request_is_cancelled(request));
}

static PyMethodDef request_methods[] = {
    {"answer", answer_request, METH_VARARGS, NULL},
    {"fail", fail_request, METH_VARARGS, NULL},
    {"is_cancelled", is_cancelled, METH_NOARGS, NULL},
    {0},
};

CORE_RESULT_CLASS(request, "Request", drop_request, request_methods);

static entry wait_for_entry(void)
{
    pthread_mutex_lock(&queue.mutex);
    while (!queue.first)
        pthread_cond_wait(&queue.has_entries, &queue.mutex);
    entry *first = queue.first;
    queue.first = first->next;
    pthread_mutex_unlock(&queue.mutex);
    entry taken = *first;
    free(first);
    return taken;
}

static PyObject *describe(const annfeed_request *request)
{
    static const char *const KINDS[] = {"find", "read", "list", "put", "remove", "survey"};
    static const char *const CONDITIONS[] = {"always", "absent", "version"};
    return Py_BuildValue("(sykkkys)", KINDS[request->kind], request->key, request->offset,
                         request->size, request->version, request->file,
                         CONDITIONS[request->condition]);
}

PyObject *core_take_request(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    entry taken;
    CORE_UNLOCKED(taken = wait_for_entry());
    if (!taken.request)
        return Py_BuildValue("(nO)", taken.token, Py_None);
    PyObject *handle = core_handle_new(&core_request_class, taken.request, NULL);
    return handle ? Py_BuildValue("(n(NN))", taken.token, handle, describe(taken.request)) : NULL;
}
