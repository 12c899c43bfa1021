/* Population: the rows that take part in a sampler's epochs. */
#include "core.h"

enum {
    MASK,
    WEIGHTS,
    CLASSES,
    CLASS_WEIGHTS,
    SET_CLASSES,
    ARRAY_COUNT
};

typedef struct {
    annfeed_population_options options;
    Py_buffer arrays[ARRAY_COUNT];
} arguments;

static void release_arguments(arguments *given)
{
    for (int i = 0; i < ARRAY_COUNT; i++)
        PyBuffer_Release(&given->arrays[i]);
}

/* first_row, end_row, then four contiguous arrays or None. With classes come class_weights, or else
 * set_classes and set_size after those four. */
static bool parse_arguments(PyObject *args, arguments *given)
{
    static const Py_ssize_t item_sizes[] = {
        [MASK] = 1, [WEIGHTS] = sizeof(double), [CLASSES] = sizeof(int32_t)};
    int64_t first_row, end_row, set_size = 0;
    *given = (arguments){0};
    Py_buffer *arrays = given->arrays;
    if (!PyArg_ParseTuple(args, "llz*z*z*z*|z*l", &first_row, &end_row, &arrays[MASK],
                          &arrays[WEIGHTS], &arrays[CLASSES], &arrays[CLASS_WEIGHTS],
                          &arrays[SET_CLASSES], &set_size))
        return false;
    given->options = (annfeed_population_options){
        .first_row = first_row,
        .end_row = end_row,
        .mask = arrays[MASK].buf,
        .weights = arrays[WEIGHTS].buf,
        .classes = arrays[CLASSES].buf,
        .class_count = (int32_t)(arrays[SET_CLASSES].buf
                                     ? (size_t)arrays[SET_CLASSES].len / sizeof(annfeed_set_class)
                                     : (size_t)arrays[CLASS_WEIGHTS].len / sizeof(double)),
        .class_weights = arrays[CLASS_WEIGHTS].buf,
        .set_classes = arrays[SET_CLASSES].buf,
        .set_size = set_size,
    };
    for (int i = 0; i < CLASS_WEIGHTS; i++) {
        if (arrays[i].buf && arrays[i].len / item_sizes[i] < end_row) {
            release_arguments(given);
            PyErr_SetString(PyExc_ValueError, "an array is shorter than the rows");
            return false;
        }
    }
    return true;
}

static PyObject *population_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)type, (void)keywords;
    arguments given;
    if (!parse_arguments(args, &given))
        return NULL;
    annfeed_population *population;
    bool made = CORE_CALL_UNLOCKED(annfeed_population_create, &given.options, &population);
    release_arguments(&given);
    return made ? core_handle_new(&core_population_class, population, NULL) : NULL;
}

static PyObject *shortest_runs(PyObject *Py_UNUSED(type), PyObject *args)
{
    arguments given;
    if (!parse_arguments(args, &given))
        return NULL;
    PyObject *lengths = PyByteArray_FromStringAndSize(NULL, given.options.class_count *
                                                                (Py_ssize_t)sizeof(int64_t));
    if (lengths && !CORE_CALL(annfeed_find_shortest_runs, &given.options,
                              (void *)PyByteArray_AsString(lengths)))
        Py_CLEAR(lengths);
    release_arguments(&given);
    return lengths;
}

static PyObject *unmatched_classes(PyObject *Py_UNUSED(type), PyObject *args)
{
    arguments given;
    if (!parse_arguments(args, &given))
        return NULL;
    PyObject *marks = PyByteArray_FromStringAndSize(NULL, given.options.class_count);
    if (marks && !CORE_CALL(annfeed_find_unmatched_classes, &given.options,
                            (uint8_t *)PyByteArray_AsString(marks)))
        Py_CLEAR(marks);
    release_arguments(&given);
    return marks;
}

static PyMethodDef methods[] = {
    {"unmatched_classes", unmatched_classes, METH_VARARGS | METH_STATIC, NULL},
    {"shortest_runs", shortest_runs, METH_VARARGS | METH_STATIC, NULL},
    {0},
};

CORE_CLASS(population, "Population", annfeed_population_free, population_new, methods);
