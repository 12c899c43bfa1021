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

/* The formats "l" and "k" stand for int64_t and uint64_t. */
_Static_assert(sizeof(long) == sizeof(int64_t), "long must have 64 bits");

/* Calls a function of the library, adding the annfeed_error that is its last argument. It is false
 * when the call failed, and has then raised. The first keeps the GIL, and the second releases it.
 */
#define CORE_CALL(function, ...)                                                                   \
    __extension__({                                                                                \
        annfeed_error failure;                                                                     \
        function(__VA_ARGS__, &failure) == ANNFEED_OK || core_raise(&failure);                     \
    })
#define CORE_CALL_UNLOCKED(function, ...)                                                          \
    __extension__({                                                                                \
        annfeed_error failure;                                                                     \
        annfeed_status status;                                                                     \
        CORE_UNLOCKED(status = function(__VA_ARGS__, &failure));                                   \
        status == ANNFEED_OK || core_raise(&failure);                                              \
    })

/* module.c */

/* Raises the error as its class in annfeed.errors, unless a callback or Ctrl-C has raised already.
 * Returns false. */
bool core_raise(const annfeed_error *error);

/* handle.c */

typedef struct {
    PyType_Spec spec;
    void (*release)(void *pointer); /* of a handle */
    PyTypeObject *type;             /* made from the spec when the module is imported */
} core_class;

extern core_class core_buffer_class, core_dataset_class, core_epoch_class, core_file_class,
    core_join_class, core_loader_class, core_name_list_class, core_plan_class,
    core_population_class, core_request_class, core_source_class, core_store_class,
    core_table_class, core_worker_class;

/* A Python object that owns a handle of the library. */
typedef struct {
    PyObject base;
    void *pointer;
    void (*release)(void *pointer); /* NULL when the pointer is borrowed from the owner */
    PyObject *owner;                /* NULL, or what must outlive the pointer */
} core_handle;

#define CORE_HANDLE_CLASS(noun, name, free_pointer, flags, ...)                                    \
    static void release_##noun(void *pointer)                                                      \
    {                                                                                              \
        free_pointer(pointer);                                                                     \
    }                                                                                              \
    static PyType_Slot noun##_slots[] = {                                                          \
        {Py_tp_dealloc, CORE_SLOT(core_handle_dealloc)}, __VA_ARGS__, {0}};                        \
    core_class core_##noun##_class = {                                                             \
        {"annfeed._core." name, sizeof(core_handle), 0, flags, noun##_slots},                      \
        release_##noun,                                                                            \
        NULL}

/* They define core_NOUN_class: of handles that Python constructs, or that are only results. */
#define CORE_CLASS(noun, name, free_pointer, construct, methods)                                   \
    CORE_HANDLE_CLASS(noun, name, free_pointer, 0, {Py_tp_new, CORE_SLOT(construct)},              \
                      {Py_tp_methods, methods})
#define CORE_RESULT_CLASS(noun, name, free_pointer, methods)                                       \
    CORE_HANDLE_CLASS(noun, name, free_pointer, Py_TPFLAGS_DISALLOW_INSTANTIATION,                 \
                      {Py_tp_methods, methods})

/* Takes over the pointer, also when it fails. */
PyObject *core_handle_new(const core_class *kind, void *pointer, PyObject *owner);
void core_handle_dealloc(PyObject *self);

static inline void *core_pointer(PyObject *handle)
{
    return ((core_handle *)handle)->pointer;
}

/* The pointers of a tuple of one or more handles of that class, for PyMem_Free; else NULL, with an
 * exception. */
void **core_pointers(PyObject *handles, const core_class *kind);

/* The last step of every type's deallocator. */
void core_object_free(PyObject *self);

/* values.c: from the library to Python */

/* Bytes that are not UTF-8 become escapes such as \xff, so different texts stay different. */
PyObject *core_text_or_none(const char *text);
PyObject *core_values(const annfeed_values *values);
PyObject *core_description(const annfeed_matrix *matrix);
PyObject *core_decode_strings(PyObject *module, PyObject *args);

/* A list of item(context, 0) ... item(context, count - 1). */
PyObject *core_list(size_t count, PyObject *(*item)(const void *context, size_t index),
                    const void *context);

/* arguments.c: from Python to the library */

/* Converters for "O&", from a tuple of str or None. The result starts as zero, holds no
 * pointer for None, and needs its _free also after a failure. */
int core_selection_parse(PyObject *names, void *selection);
void core_selection_free(annfeed_selection selection);
int core_folders_parse(PyObject *names, void *folders);
void core_folders_free(annfeed_folders folders);
int core_strings_parse(PyObject *names, void *values);
void core_strings_free(annfeed_values values);

/* The same, from what _obs/conditions.py makes. It borrows the texts. */
int core_filter_parse(PyObject *given, void *result);
void core_filter_free(annfeed_row_filter filter);

/* A converter for "O&", to a bool. */
int core_flag_parse(PyObject *value, void *flag);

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

PyObject *core_open_matrix(PyObject *module, PyObject *args);
PyObject *core_wrap_matrix(PyObject *module, PyObject *args);

/* Takes (dtype name, NumPy array). The memory stays in place while the array is referenced. */
bool core_array_parse(PyObject *pair, annfeed_dtype *dtype, void **items, int64_t *count);

/* Borrows from (shape, values) or, for CSR, (shape, values, indices, indptr). */
bool core_matrix_parse(const char *label, PyObject *parts, annfeed_matrix *matrix);

/* tokens/options.c */

/* A converter for "O&", from a dict to an annfeed_tokens that borrows its arrays. */
int core_tokens_parse(PyObject *dict, void *result);

/* obs.c */

/* Takes ("string", a tuple of str) or (a dtype's name, bytes). Strings need core_strings_free. */
bool core_values_parse(PyObject *pair, annfeed_values *values);

/* Sets the frame's columns from a tuple, and needs core_columns_free also after a failure. */
bool core_columns_parse(PyObject *given, annfeed_obs *frame);
void core_columns_free(annfeed_obs *frame);
PyObject *core_set_obs(PyObject *module, PyObject *args);
PyObject *core_has_column(PyObject *module, PyObject *args);

/* table.c */

/* None for NULL. */
PyObject *core_table_new(annfeed_table *table);

/* Copies of the row names and of each column. */
PyObject *core_frame(const annfeed_frame *frame, const annfeed_table *table);

/* batch.c */

/* Takes over the batch. `obs` is its source's table. */
PyObject *core_batch(annfeed_batch *batch, const annfeed_loader *loader, const annfeed_table *obs);

/* cuda.c */

/* Pins for the GPU that core_pin_for_gpu has last chosen, if its driver could be loaded. */
extern const annfeed_pinning core_gpu_pinning;
PyObject *core_pin_for_gpu(PyObject *module, PyObject *args);

/* observer.c */

typedef struct {
    PyObject *progress; /* called with the fields of annfeed_progress; an exception cancels */
    PyObject *notices;  /* a list, which gains a (message, is_warning) for each */
} core_listener;

/* For a call that runs without the GIL. The listener is borrowed, and its exception may be
 * set even if the call succeeds. */
annfeed_observer core_observer(core_listener *listener);

/* mixing.c */

PyObject *core_judge_mixing(PyObject *module, PyObject *args);

/* packed.c */

PyObject *core_pack(PyObject *module, PyObject *args);
PyObject *core_unpack(PyObject *module, PyObject *args);

/* program/services.c */

PyObject *core_run_program(PyObject *module, PyObject *given);

/* runner.c */

/* For a call that runs without the GIL. The object, which may be None, is borrowed. */
annfeed_task_runner core_runner(PyObject *runner);

/* row_stream.c */

/* The zero value can be freed. */
typedef struct {
    annfeed_row_stream stream;
    PyObject *open;     /* borrowed */
    PyObject *blocks;   /* while it is being read */
    PyObject *current;  /* owns the memory of the block at hand */
    PyObject *resident; /* a list of what owns the matrices that are read where they lie */
    annfeed_obs frame;
    PyObject *given_genes; /* borrowed */
    annfeed_obs var;       /* these two unless the stream before it has the same */
    annfeed_stream_genes genes;
} core_stream;

/* Borrows from (name, a function that returns the blocks, version, origin, genes). `before` is the
 * input before it, or NULL. */
bool core_stream_parse(PyObject *value, const core_stream *before, core_stream *self);
void core_stream_free(core_stream *self);

/* Adds such a stream to a collection's obs or obsm. */
PyObject *core_annotate(PyObject *module, PyObject *args);

/* stats */

extern const annfeed_loess core_loess;

/* For a call that runs without the GIL. The object, which may be None, is borrowed. */
annfeed_stats_runner core_stats_runner(PyObject *runner);
PyObject *core_gene_stats(PyObject *module, PyObject *args);
PyObject *core_cell_stats(PyObject *module, PyObject *args);
PyObject *core_variable_genes(PyObject *module, PyObject *args);
PyObject *core_stats_section(PyObject *module, PyObject *args);

/* shuffle.c and verify.c */

PyObject *core_shuffle(PyObject *module, PyObject *args, PyObject *keywords);
PyObject *core_verify(PyObject *module, PyObject *args);

#endif
