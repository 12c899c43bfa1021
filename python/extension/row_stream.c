/* A Python iterator of blocks as a stream of rows. Its exception ends the stream. */
#include "core.h"

static void drop_block(core_stream *self)
{
    core_columns_free(&self->frame);
    Py_CLEAR(self->current);
}

/* Takes (element, "rows" or "columns", a matrix[, is_resident]), (element, "frame", columns) or
 * (element, "name", ()). Columns come as the rows of the transposed matrix. */
static bool parse_block(core_stream *self, annfeed_row_block *block)
{
    static const char *const kinds[] = {"rows", "columns", "frame", "name", NULL};
    const char *name;
    PyObject *parts;
    int is_resident = false;
    if (!PyArg_ParseTuple(self->current, "ssO!|p", &block->element, &name, &PyTuple_Type, &parts,
                          &is_resident))
        return false;
    int kind = core_choice(name, kinds);
    annfeed_matrix *matrix = &block->matrix;
    if (kind < 0 || !(kind <= 1 ? core_matrix_parse(self->stream.name, parts, matrix)
                                : core_columns_parse(parts, &self->frame)))
        return false;
    if (kind == 1) {
        int64_t columns = matrix->shape[0];
        matrix->shape[0] = matrix->shape[1];
        matrix->shape[1] = columns;
        matrix->layout = ANNFEED_CSC;
    }
    block->column_count = self->frame.column_count;
    block->columns = self->frame.columns;
    block->values = self->frame.values;
    block->is_resident = is_resident;
    return !is_resident || PyList_Append(self->resident, parts) == 0;
}

static bool start_blocks(core_stream *self)
{
    PyObject *iterable = PyObject_CallNoArgs(self->open);
    self->blocks = iterable ? PyObject_GetIter(iterable) : NULL;
    Py_XDECREF(iterable);
    return self->blocks != NULL;
}

static annfeed_status next_block(void *context, annfeed_row_block *block, annfeed_error *error)
{
    core_stream *self = context;
    PyGILState_STATE lock = PyGILState_Ensure();
    drop_block(self);
    if (self->blocks || start_blocks(self))
        self->current = PyIter_Next(self->blocks);
    bool succeeded = self->current ? parse_block(self, block) : !PyErr_Occurred();
    PyGILState_Release(lock);
    *error = (annfeed_error){.status = succeeded ? ANNFEED_OK : ANNFEED_ERROR_CANCELLED};
    return error->status;
}

static void close_blocks(void *context)
{
    core_stream *self = context;
    PyGILState_STATE lock = PyGILState_Ensure();
    drop_block(self);
    Py_CLEAR(self->blocks);
    PyGILState_Release(lock);
}

bool core_stream_parse(PyObject *value, core_stream *self)
{
    annfeed_row_stream *stream = &self->stream;
    *stream = (annfeed_row_stream){.next = next_block, .close = close_blocks, .context = self};
    PyObject *place;
    core_place origin = {0};
    if (!PyArg_ParseTuple(value, "yOzO", &stream->name, &self->open, &stream->version, &place) ||
        (place != Py_None && !core_place_parse(place, &origin)))
        return false;
    stream->origin = origin.path;
    stream->origin_store = origin.store;
    self->resident = PyList_New(0);
    return self->resident != NULL;
}

void core_stream_free(core_stream *self)
{
    Py_CLEAR(self->resident);
}
