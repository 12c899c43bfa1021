/* verify: the search for damage. */
#include "core.h"

PyObject *core_verify(PyObject *module, PyObject *args)
{
    (void)module;
    core_place place;
    core_listener listener;
    annfeed_verify_options options = {.observer = core_observer(&listener)};
    if (!PyArg_ParseTuple(args, "O&iOO!", core_place_parse, &place, &options.threads,
                          &listener.progress, &PyList_Type, &listener.notices))
        return NULL;
    options.store = place.store;
    annfeed_verify_summary summary;
    annfeed_error error;
    annfeed_status status;
    CORE_UNLOCKED(status = annfeed_verify(place.path, &options, &summary, &error));
    if (!core_observed_call_succeeded(status, &error))
        return NULL;
    return Py_BuildValue("LLLLL", (long long)summary.rows, (long long)summary.arrays,
                         (long long)summary.chunks, (long long)summary.chunks_without_checksum,
                         (long long)summary.bytes);
}
