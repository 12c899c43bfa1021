/* verify: the search for damage. */
#include "core.h"
#include "folders.h"

PyObject *core_verify(PyObject *module, PyObject *args)
{
    (void)module;
    core_place place;
    core_listener listener;
    annfeed_verify_options options = {.observer = core_observer(&listener)};
    PyObject *folders = Py_None;
    if (!PyArg_ParseTuple(args, "O&iOO!|O", core_place_parse, &place, &options.threads,
                          &listener.progress, &PyList_Type, &listener.notices, &folders) ||
        !core_folders_parse(folders, &options.allow_files))
        return NULL;
    options.store = place.store;
    annfeed_verify_summary summary;
    annfeed_error error;
    annfeed_status status;
    CORE_UNLOCKED(status = annfeed_verify(place.path, &options, &summary, &error));
    core_folders_free(options.allow_files);
    if (!core_observed_call_succeeded(status, &error))
        return NULL;
    return Py_BuildValue("LLLLL", (long long)summary.rows, (long long)summary.arrays,
                         (long long)summary.chunks, (long long)summary.chunks_without_checksum,
                         (long long)summary.bytes);
}
