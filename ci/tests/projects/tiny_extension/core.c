#include <Python.h>
#include <tiny.h>

static PyObject* answer(PyObject* module, PyObject* none) { return PyLong_FromLong(tiny_answer()); }

static PyMethodDef functions[] = {{"answer", answer, METH_NOARGS}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core", NULL, 0, functions};

PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }
