/* Python names as arguments of the library. They come in tuples, which no other thread can
 * change while the GIL is released. */
#include "core.h"

#include <string.h>

void *core_allocate(Py_ssize_t count, size_t size)
{
    void *memory = PyMem_Calloc((size_t)count, size);
    if (!memory)
        PyErr_NoMemory();
    return memory;
}

static const char *name_at(PyObject *names, Py_ssize_t index, Py_ssize_t *size)
{
    return PyUnicode_AsUTF8AndSize(PyTuple_GetItem(names, index), size);
}

int core_selection_parse(PyObject *names, void *selection)
{
    if (names == Py_None)
        return true;
    Py_ssize_t count = PyTuple_Size(names);
    const char **texts = count < 0 ? NULL : (const char **)core_allocate(count, sizeof *texts);
    if (!texts)
        return false;
    *(annfeed_selection *)selection =
        (annfeed_selection){.only = true, .names = texts, .count = (size_t)count};
    for (Py_ssize_t index = 0; index < count; index++)
        if (!PyArg_Parse(PyTuple_GetItem(names, index), "s", &texts[index]))
            return false;
    return true;
}

void core_selection_free(annfeed_selection selection)
{
    PyMem_Free((void *)selection.names);
}

int core_folders_parse(PyObject *names, void *folders)
{
    annfeed_selection listed = {0};
    int parsed = core_selection_parse(names, &listed);
    *(annfeed_folders *)folders = (annfeed_folders){listed.names, listed.count};
    return parsed;
}

void core_folders_free(annfeed_folders folders)
{
    PyMem_Free((void *)folders.paths);
}

int core_strings_parse(PyObject *names, void *values)
{
    annfeed_values *strings = values;
    strings->dtype = ANNFEED_STRING;
    if (names == Py_None)
        return true;
    Py_ssize_t count = PyTuple_Size(names), size;
    int64_t *offsets = count < 0 ? NULL : core_allocate(count + 1, sizeof *offsets);
    if (!offsets)
        return false;
    strings->length = count;
    strings->offsets = offsets;
    for (Py_ssize_t index = 0; index < count; index++) {
        if (!name_at(names, index, &size))
            return false;
        offsets[index + 1] = offsets[index] + size;
    }
    char *data = core_allocate(offsets[count], 1);
    strings->data = data;
    for (Py_ssize_t index = 0; data && index < count; index++) {
        const char *name = name_at(names, index, &size);
        memcpy(data + offsets[index], name, (size_t)size);
    }
    return data != NULL;
}

void core_strings_free(annfeed_values values)
{
    if (values.dtype == ANNFEED_STRING) {
        PyMem_Free((void *)values.data);
        PyMem_Free((void *)values.offsets);
    }
}

int core_flag_parse(PyObject *value, void *flag)
{
    int truth = PyObject_IsTrue(value);
    *(bool *)flag = truth > 0;
    return truth >= 0;
}

bool core_dtype_parse(const char *name, annfeed_dtype *dtype)
{
    for (*dtype = ANNFEED_BOOL; *dtype <= ANNFEED_TIMEDELTA_NS; ++*dtype)
        if (*dtype != ANNFEED_STRING && *dtype != ANNFEED_BFLOAT16 &&
            strcmp(name, annfeed_dtype_name(*dtype)) == 0)
            return true;
    PyErr_Format(PyExc_TypeError, "cannot load an array of dtype %s; convert it to numbers", name);
    return false;
}

int core_choice(const char *name, const char *const *choices)
{
    for (int choice = 0; choices[choice]; choice++)
        if (strcmp(name, choices[choice]) == 0)
            return choice;
    PyErr_Format(PyExc_ValueError, "unknown choice '%s'", name);
    return -1;
}
