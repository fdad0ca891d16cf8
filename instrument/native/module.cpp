// Defines the Python module _native, from the parts that have registered themselves.

#include "module_parts.h"

namespace opprof {

int NativePart::add_all(PyObject* module) {
  for (const NativePart* part = first_; part != nullptr; part = part->next_) {
    if (part->set_up_ != nullptr) {
      if (part->set_up_(module) != 0) return -1;
      continue;
    }
    PyObject* inner = PyModule_New(part->name_);
    const bool added = inner != nullptr && PyModule_AddFunctions(inner, part->functions_) == 0 &&
                       PyModule_AddObjectRef(module, part->name_, inner) == 0;
    Py_XDECREF(inner);
    if (!added) return -1;
  }
  return 0;
}

}  // namespace opprof

PyMODINIT_FUNC PyInit__native() {
  static PyModuleDef_Slot slots[] = {
      {Py_mod_exec, reinterpret_cast<void*>(opprof::NativePart::add_all)},
      {},
  };
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, "_native", nullptr, 0, nullptr, slots, nullptr, nullptr, nullptr,
  };
  return PyModuleDef_Init(&definition);
}
