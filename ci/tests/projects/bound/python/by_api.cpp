#include <Python.h>

#include "core.h"

static PyObject* count(PyObject*, PyObject*) { return PyLong_FromLong(next_count()); }

static PyMethodDef methods[] = {{"next_count", count, METH_NOARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "by_api", nullptr, 0, methods};

PyMODINIT_FUNC PyInit_by_api() { return PyModule_Create(&definition); }
