#include <Python.h>

#include "ATen.h"

static PyObject *add(PyObject *, PyObject *args) {
  int a, b;
  return PyArg_ParseTuple(args, "ii", &a, &b) ? PyLong_FromLong(at_add(a, b)) : nullptr;
}

static PyMethodDef methods[] = {{"add", add, METH_VARARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1, methods};

PyMODINIT_FUNC PyInit__C() {
  PyObject *module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", at_answer());
  return module;
}
