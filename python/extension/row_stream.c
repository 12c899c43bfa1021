/* A Python iterator of blocks as a stream of rows. Its exception ends the stream. */
#include "core.h"

static void drop_block(core_stream *self)
{
    core_columns_free(&self->frame);
    Py_CLEAR(self->current);
}

/* Takes (items, int64 starts), each as for core_array_parse. */
static bool parse_lists(PyObject *pair, annfeed_lists *lists, int64_t *count)
{
    PyObject *items, *starts;
    annfeed_dtype starts_dtype;
    void *memory[2];
    int64_t length;
    if (!PyArg_Parse(pair, "(OO)", &items, &starts) ||
        !core_array_parse(items, &lists->dtype, &memory[0], &length) ||
        !core_array_parse(starts, &starts_dtype, &memory[1], count))
        return false;
    lists->items = memory[0];
    lists->starts = memory[1];
    bool is_sound = starts_dtype == ANNFEED_INT64 && --*count >= 0;
    for (int64_t i = 0; is_sound && i <= *count; i++)
        is_sound = lists->starts[i] <= length;
    if (!is_sound)
        PyErr_SetString(PyExc_ValueError, "expected lists that lie within their items");
    return is_sound;
}

static bool parse_tokens(PyObject *parts, annfeed_row_block *block)
{
    PyObject *tokens, *values;
    int64_t count;
    if (!PyArg_ParseTuple(parts, "OO", &tokens, &values) ||
        !parse_lists(tokens, &block->tokens, &block->list_count) ||
        !parse_lists(values, &block->token_values, &count))
        return false;
    if (count != block->list_count)
        PyErr_SetString(PyExc_ValueError, "expected as many lists of values as of tokens");
    return count == block->list_count;
}

/* Takes (element, "rows" or "columns", a matrix[, is_resident]), (element, "frame", columns),
 * (element, "name", ()), (element, "tokens", their lists and those of the values) or, as the last,
 * (None, "followed", ()). Columns come as the rows of the transposed matrix. */
static bool parse_block(core_stream *self, annfeed_row_block *block)
{
    static const char *const kinds[] = {"rows",   "columns",  "frame", "name",
                                        "tokens", "followed", NULL};
    enum {
        ROWS,
        COLUMNS,
        FRAME,
        NAME,
        TOKENS,
        FOLLOWED
    };
    const char *name;
    PyObject *parts;
    int is_resident = false;
    if (!PyArg_ParseTuple(self->current, "zsO!|p", &block->element, &name, &PyTuple_Type, &parts,
                          &is_resident))
        return false;
    int kind = core_choice(name, kinds);
    if (kind == TOKENS)
        return parse_tokens(parts, block);
    block->is_followed = kind == FOLLOWED;
    annfeed_matrix *matrix = &block->matrix;
    if (kind < 0 || !(kind <= COLUMNS ? core_matrix_parse(self->stream.name, parts, matrix)
                                      : core_columns_parse(parts, &self->frame)))
        return false;
    if (kind == COLUMNS) {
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

/* Takes None, or (the columns of var, the bytes of an int64 token for each gene). */
static bool parse_genes(const core_stream *before, core_stream *self)
{
    if (before && before->given_genes == self->given_genes)
        self->stream.genes = before->stream.genes;
    if (self->stream.genes || self->given_genes == Py_None)
        return true;
    PyObject *columns;
    const void *tokens;
    Py_ssize_t size;
    annfeed_obs *var = &self->var;
    if (!PyArg_Parse(self->given_genes, "(O!y#)", &PyTuple_Type, &columns, &tokens, &size) ||
        !core_columns_parse(columns, var))
        return false;
    if (var->column_count == 0 || size != var->values[0].length * (Py_ssize_t)sizeof(int64_t)) {
        PyErr_SetString(PyExc_ValueError, "expected one token for each gene");
        return false;
    }
    self->genes = (annfeed_stream_genes){var->column_count, var->columns, var->values, tokens};
    self->stream.genes = &self->genes;
    return true;
}

bool core_stream_parse(PyObject *value, const core_stream *before, core_stream *self)
{
    annfeed_row_stream *stream = &self->stream;
    *stream = (annfeed_row_stream){.next = next_block, .close = close_blocks, .context = self};
    PyObject *place;
    core_place origin = {0};
    if (!PyArg_ParseTuple(value, "yOzOO", &stream->name, &self->open, &stream->version, &place,
                          &self->given_genes) ||
        !parse_genes(before, self) || (place != Py_None && !core_place_parse(place, &origin)))
        return false;
    stream->origin = origin.path;
    stream->origin_store = origin.store;
    self->resident = PyList_New(0);
    return self->resident != NULL;
}

void core_stream_free(core_stream *self)
{
    core_columns_free(&self->var);
    Py_CLEAR(self->resident);
}

PyObject *core_annotate(PyObject *Py_UNUSED(module), PyObject *args)
{
    core_place place = {0};
    core_listener listener;
    core_stream stream = {0};
    PyObject *blocks;
    annfeed_annotate_options options = {.observer = core_observer(&listener)};
    bool parsed =
        PyArg_ParseTuple(args, "O&O!O&OO!O&", core_place_parse, &place, &PyTuple_Type, &blocks,
                         core_flag_parse, &options.overwrite, &listener.progress, &PyList_Type,
                         &listener.notices, core_folders_parse, &options.allow_files) &&
        core_stream_parse(blocks, NULL, &stream);
    options.store = place.store;
    bool finished =
        parsed && CORE_CALL_UNLOCKED(annfeed_annotate, place.path, &stream.stream, &options);
    core_stream_free(&stream);
    core_folders_free(options.allow_files);
    return finished && !PyErr_Occurred() ? Py_NewRef(Py_None) : NULL;
}
