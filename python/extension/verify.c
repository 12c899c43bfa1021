/* verify: the search for damage. */
#include "core.h"

PyObject *core_verify(PyObject *Py_UNUSED(module), PyObject *args)
{
    core_place place = {0};
    core_listener listener;
    annfeed_verify_options options = {.observer = core_observer(&listener)};
    annfeed_verify_summary summary;
    bool parsed = PyArg_ParseTuple(args, "O&iOO!O&", core_place_parse, &place, &options.threads,
                                   &listener.progress, &PyList_Type, &listener.notices,
                                   core_folders_parse, &options.allow_files);
    options.store = place.store;
    bool finished = parsed && CORE_CALL_UNLOCKED(annfeed_verify, place.path, &options, &summary);
    core_folders_free(options.allow_files);
    if (!finished || PyErr_Occurred())
        return NULL;
    return Py_BuildValue("lllll", summary.rows, summary.arrays, summary.chunks,
                         summary.chunks_without_checksum, summary.bytes);
}
