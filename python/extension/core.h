/* What the files of annfeed._core share. Its Python interface is in ../annfeed/_core.pyi. */
#ifndef CORE_H
#define CORE_H

#ifndef Py_LIMITED_API
#define Py_LIMITED_API 0x030B0000
#endif
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "annfeed/annfeed.h"

/* Type slots hold functions as data pointers, which POSIX allows and ISO C does not. */
#define CORE_SLOT(function) (__extension__(void *)(function))

/* Runs a statement without the GIL. */
#define CORE_UNLOCKED(statement)                                                                   \
    do {                                                                                           \
        PyThreadState *thread_state = PyEval_SaveThread();                                         \
        statement;                                                                                 \
        PyEval_RestoreThread(thread_state);                                                        \
    } while (0)

/* module.c */

typedef enum {
    CORE_BUFFER,
    CORE_DATASET,
    CORE_EPOCH,
    CORE_FILE,
    CORE_JOIN,
    CORE_LOADER,
    CORE_NAME_LIST,
    CORE_PLAN,
    CORE_POPULATION,
    CORE_REQUEST,
    CORE_SHUFFLE_WORKER,
    CORE_SOURCE,
    CORE_STORE,
    CORE_TABLE,
    CORE_TYPE_COUNT,
} core_type;

extern PyTypeObject *core_types[CORE_TYPE_COUNT];
extern PyType_Spec core_buffer_spec, core_dataset_spec, core_epoch_spec, core_file_spec,
    core_join_spec, core_loader_spec, core_plan_spec, core_population_spec, core_request_spec,
    core_shuffle_worker_spec, core_source_spec, core_store_spec, core_table_spec,
    core_name_list_spec;

/* Raises the error as its class in annfeed.errors, unless Ctrl-C caused it, and returns NULL. */
PyObject *core_raise(const annfeed_error *error);

/* handle.c */

/* A Python object that owns a handle of the library. */
typedef struct {
    PyObject base;
    void *pointer;
    void (*release)(void *pointer); /* NULL when the pointer is borrowed from the owner */
    PyObject *owner;                /* NULL, or what must outlive the pointer */
} core_handle;

#define CORE_SLOTS(...) ((PyType_Slot[]){__VA_ARGS__, {0}})
#define CORE_HANDLE_SPEC(name, flags, ...)                                                         \
    {                                                                                              \
        "annfeed._core." name, sizeof(core_handle), 0, flags,                                      \
            CORE_SLOTS({Py_tp_dealloc, CORE_SLOT(core_handle_dealloc)}, __VA_ARGS__)               \
    }

/* The spec of a handle that Python constructs, and of one that only comes as a result. */
#define CORE_CLASS(name, construct, methods)                                                       \
    CORE_HANDLE_SPEC(name, 0, {Py_tp_new, CORE_SLOT(construct)}, {Py_tp_methods, methods})
#define CORE_RESULT_CLASS(name, methods)                                                           \
    CORE_HANDLE_SPEC(name, Py_TPFLAGS_DISALLOW_INSTANTIATION, {Py_tp_methods, methods})

/* Takes over the pointer, also when it fails. */
PyObject *core_handle_new(core_type type, void *pointer, void (*release)(void *), PyObject *owner);
void core_handle_dealloc(PyObject *self);

static inline void *core_pointer(PyObject *handle)
{
    return ((core_handle *)handle)->pointer;
}

/* The pointers of a tuple of one or more handles of that type, for PyMem_Free; else NULL, with an
 * exception. */
void **core_pointers(PyObject *handles, core_type type);

/* The last step of every type's deallocator. */
void core_object_free(PyObject *self);

/* values.c: from the library to Python */

/* Bytes that are not UTF-8 become escapes such as \xff, so different texts stay different. */
PyObject *core_text(const char *bytes, size_t size);
PyObject *core_text_or_none(const char *text);
PyObject *core_values(const annfeed_values *values);
PyObject *core_description(const annfeed_matrix *matrix);
PyObject *core_decode_strings(PyObject *module, PyObject *args);

/* A list of item(context, 0) ... item(context, count - 1). */
PyObject *core_list(size_t count, PyObject *(*item)(const void *context, size_t index),
                    const void *context);

/* arguments.c: from Python to the library. Each takes a tuple of str or None, and the result
 * needs its _free also after a failure. */

bool core_selection_parse(PyObject *names, annfeed_selection *selection);
void core_selection_free(annfeed_selection *selection);

/* None leaves `offsets` NULL. */
bool core_genes_parse(PyObject *names, annfeed_values *genes);
void core_genes_free(annfeed_values *genes);

/* Zeroed, for PyMem_Free; else NULL, with a MemoryError. */
void *core_allocate(Py_ssize_t count, size_t size);

/* A numeric type by NumPy's name; else false, with a TypeError. */
bool core_dtype_parse(const char *name, annfeed_dtype *dtype);

/* The place of `name` in a list that ends with NULL; else -1, with a ValueError. */
int core_choice(const char *name, const char *const *choices);

/* store.c */

/* One of the two, borrowed. */
typedef struct {
    const char *path;
    annfeed_store *store;
} core_place;

/* A converter for "O&": bytes or a Store, to a core_place. */
int core_place_parse(PyObject *value, void *result);
PyObject *core_take_request(PyObject *module, PyObject *args);

/* dataset.c */

PyObject *core_dataset_new(annfeed_dataset *dataset, PyObject *owner);
PyObject *core_open_matrix(PyObject *module, PyObject *args);
PyObject *core_wrap_matrix(PyObject *module, PyObject *args);

/* Borrows from (shape, values) or, for CSR, (shape, values, indices, indptr). */
bool core_matrix_parse(const char *label, PyObject *parts, annfeed_matrix *matrix);

/* source.c */

PyObject *core_source_new(annfeed_source *source, PyObject *owner);

/* obs.c */

/* Sets the frame's columns from a tuple, and needs core_columns_free also after a failure. */
bool core_columns_parse(PyObject *given, annfeed_obs *frame);
void core_columns_free(annfeed_obs *frame);
PyObject *core_set_obs(PyObject *module, PyObject *args);
PyObject *core_has_column(PyObject *module, PyObject *args);

/* table.c */

PyObject *core_table_new(annfeed_table *table);

/* Copies of the row names and of each column. */
PyObject *core_frame(const annfeed_frame *frame, const annfeed_table *table);

/* batch.c */

/* Takes over the batch. `obs` is its source's table. */
PyObject *core_batch(annfeed_batch *batch, const annfeed_loader *loader, const annfeed_table *obs);

/* observer.c */

typedef struct {
    PyObject *progress; /* called with the fields of annfeed_progress; an exception cancels */
    PyObject *notices;  /* a list, which gains a (message, is_warning) for each */
} core_listener;

/* For a call that runs without the GIL. The listener is borrowed. */
annfeed_observer core_observer(core_listener *listener);

/* If not, the listener's exception is set, or else the call's error. */
bool core_observed_call_succeeded(annfeed_status status, const annfeed_error *error);

/* mixing.c */

PyObject *core_judge_mixing(PyObject *module, PyObject *args);

/* packed.c */

PyObject *core_pack(PyObject *module, PyObject *args);
PyObject *core_unpack(PyObject *module, PyObject *args);

/* runner.c */

/* For a call that runs without the GIL. The object, which may be None, is borrowed. */
annfeed_task_runner core_runner(PyObject *runner);

/* row_stream.c, shuffle.c and verify.c */

PyObject *core_save_rows(PyObject *module, PyObject *args);
PyObject *core_shuffle(PyObject *module, PyObject *args, PyObject *keywords);
PyObject *core_verify(PyObject *module, PyObject *args);

#endif
