/* gene_stats, cell_stats, variable_genes and stats_section. Each takes (source, mask, threads,
 * progress, notices, runner) first, and returns ([(name, values)], [the groups' codes]). */
#include "core.h"

typedef struct {
    annfeed_source *source;
    annfeed_stats_options options;
    core_listener listener;
    Py_buffer mask;
    annfeed_statistics *statistics;
} call;

/* The mask has `rows` entries; or one for each of the source's, if that is negative. */
static bool begin_call(PyObject *common, int64_t rows, call *self)
{
    PyObject *source, *runner;
    if (!PyArg_ParseTuple(common, "O!z*iOO!O", core_source_class.type, &source, &self->mask,
                          &self->options.threads, &self->listener.progress, &PyList_Type,
                          &self->listener.notices, &runner))
        return false;
    self->source = core_pointer(source);
    self->options.mask = self->mask.buf;
    self->options.observer = core_observer(&self->listener);
    self->options.runner = core_stats_runner(runner);
    if (!self->mask.buf ||
        self->mask.len == (rows < 0 ? annfeed_source_matrix(self->source).shape[0] : rows))
        return true;
    PyErr_SetString(PyExc_ValueError, "the mask does not fit the rows");
    return false;
}

static PyObject *named_column(const void *statistics, size_t index)
{
    annfeed_values values = annfeed_statistics_column(statistics, index);
    return Py_BuildValue("NN", core_text_or_none(annfeed_statistics_name(statistics, index)),
                         core_values(&values));
}

static PyObject *group_codes(const void *statistics, size_t index)
{
    annfeed_values codes = annfeed_statistics_groups(statistics, index);
    return core_values(&codes);
}

static PyObject *end_call(call *self)
{
    PyObject *result = NULL;
    if (self->statistics && !PyErr_Occurred()) {
        const annfeed_table *codes = annfeed_source_codes(self->source);
        size_t columns = annfeed_statistics_column_count(self->statistics);
        result = Py_BuildValue("NN", core_list(columns, named_column, self->statistics),
                               core_list(codes ? annfeed_table_column_count(codes) : 0, group_codes,
                                         self->statistics));
    }
    annfeed_statistics_free(self->statistics);
    PyBuffer_Release(&self->mask);
    return result;
}

PyObject *core_gene_stats(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *common;
    call self = {0};
    annfeed_gene_stats_options wanted = {0};
    if (PyArg_ParseTuple(args, "O!dO&O&d", &PyTuple_Type, &common, &wanted.normalize_total,
                         core_flag_parse, &wanted.log1p, core_flag_parse, &wanted.median_nonzero,
                         &wanted.missing_value) &&
        begin_call(common, -1, &self))
        CORE_CALL_UNLOCKED(annfeed_gene_stats, self.source, &self.options, &wanted,
                           &self.statistics);
    return end_call(&self);
}

PyObject *core_cell_stats(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *common;
    call self = {0};
    annfeed_gene_sets sets = {0};
    Py_ssize_t size;
    if (PyArg_ParseTuple(args, "O!O&y#", &PyTuple_Type, &common, core_selection_parse, &sets.names,
                         &sets.members, &size) &&
        begin_call(common, -1, &self)) {
        if (size == (Py_ssize_t)sets.names.count * annfeed_source_matrix(self.source).shape[1])
            CORE_CALL_UNLOCKED(annfeed_cell_stats, self.source, &self.options, &sets,
                               &self.statistics);
        else
            PyErr_SetString(PyExc_ValueError, "the sets do not fit the genes");
    }
    core_selection_free(sets.names);
    return end_call(&self);
}

PyObject *core_variable_genes(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *common;
    call self = {0};
    annfeed_variable_genes_options wanted = {.loess = core_loess};
    if (PyArg_ParseTuple(args, "O!sldd", &PyTuple_Type, &common, &wanted.flavor,
                         &wanted.n_top_genes, &wanted.span, &wanted.normalize_total) &&
        begin_call(common, -1, &self))
        CORE_CALL_UNLOCKED(annfeed_variable_genes, self.source, &self.options, &wanted,
                           &self.statistics);
    return end_call(&self);
}

PyObject *core_stats_section(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *common;
    call self = {0};
    annfeed_values job = {.dtype = ANNFEED_UINT8};
    int64_t first_row, rows;
    if (PyArg_ParseTuple(args, "O!y#ll", &PyTuple_Type, &common, &job.data, &job.length, &first_row,
                         &rows) &&
        begin_call(common, rows, &self))
        CORE_CALL_UNLOCKED(annfeed_stats_section, self.source, &self.options, job, first_row,
                           &self.statistics);
    return end_call(&self);
}
