/* pack and unpack: one chunk of the packed codec. */
#include "core.h"

/* Releases the input, and the packer, which owns the output. */
static PyObject *finish(Py_buffer *input, annfeed_packer *packer, const annfeed_bytes *output)
{
    PyObject *result =
        output ? PyBytes_FromStringAndSize(output->data, (Py_ssize_t)output->size) : NULL;
    annfeed_packer_free(packer);
    PyBuffer_Release(input);
    return result;
}

static annfeed_bytes bytes_of(const Py_buffer *buffer)
{
    return (annfeed_bytes){buffer->buf, (size_t)buffer->len};
}

PyObject *core_pack(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer input;
    const char *name;
    if (!PyArg_ParseTuple(args, "y*s", &input, &name))
        return NULL;
    annfeed_dtype dtype;
    annfeed_packer *packer = NULL;
    annfeed_bytes output;
    bool packed = core_dtype_parse(name, &dtype) && CORE_CALL(annfeed_packer_create, &packer) &&
                  CORE_CALL_UNLOCKED(annfeed_pack, packer, bytes_of(&input), dtype, &output);
    return finish(&input, packer, packed ? &output : NULL);
}

PyObject *core_unpack(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer input;
    PyObject *expected;
    if (!PyArg_ParseTuple(args, "y*O", &input, &expected))
        return NULL;
    size_t size = expected == Py_None ? ANNFEED_ANY_SIZE : PyLong_AsSize_t(expected);
    annfeed_packer *packer = NULL;
    annfeed_bytes output;
    bool unpacked = !PyErr_Occurred() && CORE_CALL(annfeed_packer_create, &packer) &&
                    CORE_CALL_UNLOCKED(annfeed_unpack, packer, bytes_of(&input), size, &output);
    return finish(&input, packer, unpacked ? &output : NULL);
}
