/* A Python iterator of blocks as a stream of rows. Its exception ends the stream. */
#include "core.h"

typedef struct {
    const char *label;
    PyObject *blocks;
    PyObject *current; /* owns the memory of the block at hand */
    annfeed_obs frame;
} stream_state;

static void drop_block(stream_state *state)
{
    core_columns_free(&state->frame);
    Py_CLEAR(state->current);
}

/* Takes (element, "rows" or "columns", a matrix), (element, "frame", columns) or
 * (element, "name", ()). Columns come as the rows of the transposed matrix. */
static bool parse_block(stream_state *state, annfeed_row_block *block)
{
    static const char *const kinds[] = {"rows", "columns", "frame", "name", NULL};
    const char *name;
    PyObject *parts;
    if (!PyArg_ParseTuple(state->current, "ssO!", &block->element, &name, &PyTuple_Type, &parts))
        return false;
    int kind = core_choice(name, kinds);
    annfeed_matrix *matrix = &block->matrix;
    if (kind < 0 || !(kind <= 1 ? core_matrix_parse(state->label, parts, matrix)
                                : core_columns_parse(parts, &state->frame)))
        return false;
    if (kind == 1) {
        int64_t columns = matrix->shape[0];
        matrix->shape[0] = matrix->shape[1];
        matrix->shape[1] = columns;
        matrix->layout = ANNFEED_CSC;
    }
    block->column_count = state->frame.column_count;
    block->columns = state->frame.columns;
    block->values = state->frame.values;
    return true;
}

static annfeed_status next_block(void *context, annfeed_row_block *block, annfeed_error *error)
{
    stream_state *state = context;
    PyGILState_STATE lock = PyGILState_Ensure();
    drop_block(state);
    state->current = PyIter_Next(state->blocks);
    bool succeeded = state->current ? parse_block(state, block) : !PyErr_Occurred();
    PyGILState_Release(lock);
    *error = (annfeed_error){.status = succeeded ? ANNFEED_OK : ANNFEED_ERROR_CANCELLED};
    return error->status;
}

PyObject *core_save_rows(PyObject *Py_UNUSED(module), PyObject *args)
{
    stream_state state = {0};
    const char *folder;
    PyObject *blocks;
    if (!PyArg_ParseTuple(args, "yOy", &state.label, &blocks, &folder) ||
        !(state.blocks = PyObject_GetIter(blocks)))
        return NULL;
    annfeed_row_stream stream = {state.label, next_block, &state};
    bool saved = CORE_CALL_UNLOCKED(annfeed_row_stream_save, &stream, folder);
    drop_block(&state);
    Py_DECREF(state.blocks);
    return saved ? Py_NewRef(Py_None) : NULL;
}
