/* judge_mixing: whether batches will be mixed. */
#include "core.h"

PyObject *core_judge_mixing(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *list;
    int64_t chunk_size, window_rows, rows;
    if (!PyArg_ParseTuple(args, "O!(lll)", &PyList_Type, &list, &chunk_size, &window_rows, &rows))
        return NULL;
    Py_ssize_t count = PyList_Size(list);
    annfeed_probe *probes = core_allocate(count, sizeof *probes);
    for (Py_ssize_t i = 0; probes && i < count && !PyErr_Occurred(); i++) {
        PyObject *labels = PyList_GetItem(list, i);
        probes[i] = (annfeed_probe){(const void *)PyBytes_AsString(labels),
                                    PyBytes_Size(labels) / (Py_ssize_t)sizeof(int32_t)};
    }
    PyObject *result = NULL;
    if (!PyErr_Occurred()) {
        annfeed_mixing_verdict found = annfeed_mixing_judge(
            probes, (size_t)count, (annfeed_sampling){chunk_size, window_rows, rows});
        result = Py_BuildValue("iilill", found.has_runs, found.runs_differ, found.classes,
                               found.is_badly_mixed, found.advised_chunk_size,
                               found.advised_preload_nchunks);
    }
    PyMem_Free(probes);
    return result;
}
