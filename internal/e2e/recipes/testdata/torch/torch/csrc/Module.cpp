#include <Python.h>

#include "ATen.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C"};

PyMODINIT_FUNC PyInit__C() {
  PyObject *module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", at_answer());
  return module;
}
