#include <Python.h>

#include "ATen.h"

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_XLAC"};

PyMODINIT_FUNC PyInit__XLAC() {
  PyObject *module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", at_add(at_answer(), 1));
  return module;
}
