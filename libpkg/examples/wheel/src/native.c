#include <Python.h>
#include <pkg/pkg.h>

static PyObject* stored_bytes(PyObject* module, PyObject* arguments) {
  (void)module;
  long long count, block_size;
  if (!PyArg_ParseTuple(arguments, "LL", &count, &block_size)) return NULL;

  int64_t code_bytes, scale_count;
  if (pkg_quantized_size(count, block_size, &code_bytes, &scale_count) != PKG_OK) {
    PyErr_SetString(PyExc_ValueError, pkg_last_error());
    return NULL;
  }
  return PyLong_FromLongLong(code_bytes + scale_count * (int64_t)sizeof(float));
}

static PyMethodDef methods[] = {
    {"stored_bytes", stored_bytes, METH_VARARGS, "The size of `count` values once quantised."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
