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

static bool parse_match(PyObject *given, annfeed_match *match)
{
    match->is_range = PyTuple_Check(given);
    return match->is_range ? PyArg_ParseTuple(given, "zz", &match->start, &match->stop)
                           : PyArg_Parse(given, "z", &match->value);
}

static bool parse_condition(PyObject *given, annfeed_condition *condition)
{
    annfeed_selection columns = {0};
    PyObject *listed;
    bool parsed =
        PyArg_ParseTuple(given, "O&O!", core_selection_parse, &columns, &PyTuple_Type, &listed);
    *condition = (annfeed_condition){.columns = columns.names, .column_count = columns.count};
    if (!parsed)
        return false;
    Py_ssize_t count = PyTuple_Size(listed);
    annfeed_match *matches = core_allocate(count, sizeof *matches);
    condition->matches = matches;
    condition->alternative_count = columns.count ? (size_t)count / columns.count : 0;
    for (Py_ssize_t index = 0; matches && index < count; index++)
        if (!parse_match(PyTuple_GetItem(listed, index), &matches[index]))
            return false;
    return matches != NULL;
}

static int parse_conditions(PyObject *given, void *conditions)
{
    Py_ssize_t count = PyTuple_Size(given);
    annfeed_condition *items = count < 0 ? NULL : core_allocate(count, sizeof *items);
    if (!items)
        return false;
    *(annfeed_conditions *)conditions = (annfeed_conditions){items, (size_t)count};
    for (Py_ssize_t index = 0; index < count; index++)
        if (!parse_condition(PyTuple_GetItem(given, index), &items[index]))
            return false;
    return true;
}

int core_filter_parse(PyObject *given, void *result)
{
    annfeed_row_filter *filter = result;
    return PyArg_Parse(given, "(O&O&)", parse_conditions, &filter->where, parse_conditions,
                       &filter->exclude);
}

static void free_conditions(annfeed_conditions conditions)
{
    for (size_t i = 0; i < conditions.count; i++) {
        PyMem_Free((void *)conditions.items[i].columns);
        PyMem_Free((void *)conditions.items[i].matches);
    }
    PyMem_Free((void *)conditions.items);
}

void core_filter_free(annfeed_row_filter filter)
{
    free_conditions(filter.where);
    free_conditions(filter.exclude);
}
