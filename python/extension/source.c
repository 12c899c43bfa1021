/* Source: datasets stacked into one run of rows. */
#include "core.h"

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(args))
{
    annfeed_matrix matrix = annfeed_source_matrix(core_pointer(self));
    return core_description(&matrix);
}

static PyObject *genes(PyObject *self, PyObject *Py_UNUSED(args))
{
    const annfeed_values *names = annfeed_source_genes(core_pointer(self));
    return names ? core_values(names) : Py_NewRef(Py_None);
}

static PyObject *borrowed_table(PyObject *self, const annfeed_table *table)
{
    const core_class borrowed = {.type = core_table_class.type};
    return table ? core_handle_new(&borrowed, (void *)table, self) : Py_NewRef(Py_None);
}

static PyObject *obs(PyObject *self, PyObject *Py_UNUSED(args))
{
    return borrowed_table(self, annfeed_source_obs(core_pointer(self)));
}

static PyObject *codes(PyObject *self, PyObject *Py_UNUSED(args))
{
    return borrowed_table(self, annfeed_source_codes(core_pointer(self)));
}

static PyObject *measured_rows(PyObject *self, PyObject *Py_UNUSED(args))
{
    const annfeed_source *source = core_pointer(self);
    PyObject *marks = PyByteArray_FromStringAndSize(NULL, annfeed_source_matrix(source).shape[0]);
    bool *rows = marks ? (bool *)PyByteArray_AsString(marks) : NULL;
    if (marks && !CORE_CALL_UNLOCKED(annfeed_source_measured_rows, source, rows))
        Py_CLEAR(marks);
    return marks;
}

static PyObject *warning(const void *source, size_t index)
{
    return core_text_or_none(annfeed_source_warning(source, index));
}

static PyObject *warnings(PyObject *self, PyObject *Py_UNUSED(args))
{
    const annfeed_source *source = core_pointer(self);
    return core_list(annfeed_source_warning_count(source), warning, source);
}

static PyMethodDef methods[] = {
    {"describe", describe, METH_NOARGS, NULL},
    {"genes", genes, METH_NOARGS, NULL},
    {"obs", obs, METH_NOARGS, NULL},
    {"codes", codes, METH_NOARGS, NULL},
    {"warnings", warnings, METH_NOARGS, NULL},
    {"measured_rows", measured_rows, METH_NOARGS, NULL},
    {0},
};

CORE_RESULT_CLASS(source, "Source", annfeed_source_free, methods);
