#include <Python.h>

_Static_assert(sizeof(Py_ssize_t) == 8, "the headers must know the target's word size");
_Static_assert(sizeof(long) == SIZEOF_LONG, "the headers must be the target's");

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "extension"};

PyMODINIT_FUNC PyInit_extension(void) { return PyModuleDef_Init(&definition); }
