/* The options for tokens, from what annfeed/tokens.py makes. */
#include "core.h"

/* The memory stays in place while the array is referenced. NULL is no array. */
static bool borrow(PyObject *array, const void *pointer, size_t *count)
{
    Py_buffer view;
    if (!array)
        return true;
    if (PyObject_GetBuffer(array, &view, PyBUF_SIMPLE) < 0)
        return false;
    *(const void **)pointer = view.buf;
    *count = (size_t)view.len / sizeof(int64_t);
    PyBuffer_Release(&view);
    return true;
}

int core_tokens_parse(PyObject *dict, void *result)
{
    static char *names[] = {"choice", "length",    "ids",  "divisors",    "first", "last",
                            "pad",    "pad_value", "bins", "random_ties", "fill",  NULL};
    static const char *const CHOICES[] = {"first", "subset", "ranked", "sampled", NULL};
    annfeed_tokens *tokens = result;
    const char *choice_name = "";
    PyObject *ids = NULL, *divisors = NULL, *first = NULL, *last = NULL, *none = PyTuple_New(0);
    bool parsed =
        none && PyArg_ParseTupleAndKeywords(
                    none, dict, "|$slOOOOlfiO&O&", names, &choice_name, &tokens->length, &ids,
                    &divisors, &first, &last, &tokens->pad, &tokens->pad_value, &tokens->bins,
                    core_flag_parse, &tokens->random_ties, core_flag_parse, &tokens->fill);
    Py_XDECREF(none);
    int choice = parsed ? core_choice(choice_name, CHOICES) : -1;
    tokens->choice = (annfeed_token_choice)choice;
    return choice >= 0 && borrow(ids, &tokens->ids, &tokens->id_count) &&
           borrow(divisors, &tokens->divisors, &tokens->divisor_count) &&
           borrow(first, &tokens->first, &tokens->first_count) &&
           borrow(last, &tokens->last, &tokens->last_count);
}
