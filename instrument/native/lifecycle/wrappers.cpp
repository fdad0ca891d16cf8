// Wrappers that call a function of the program's, and then one of the agent's. They add no Python
// frame, so tracebacks and the `stacklevel` of warnings stay as they were.

#include <cstring>

#include "base/owned_object.h"
#include "lifecycle/shield.h"
#include "module_parts.h"

namespace opprof {
namespace {

// A Wrapper is stored as the state of a module, because only a function that is bound to a module
// can be pickled by its name.
struct Wrapper {
  PyMethodDef definition;
  PyObject* original;
  PyObject* callback;
  PyObject* names;
  bool follows_errors;
};

PyModuleDef holder_definition = {
    PyModuleDef_HEAD_INIT,
    "opprof",
    nullptr,
    sizeof(Wrapper),
    nullptr,
    nullptr,
    nullptr,
    nullptr,
    nullptr,
};

bool is_wanted(const Wrapper& wrapper, PyObject* arguments) {
  if (wrapper.names == Py_None) return true;
  PyObject* first = PyTuple_GetItem(arguments, 0);
  PyObject* attribute = first != nullptr ? PyUnicode_FromString("name") : nullptr;
  PyObject* name = attribute != nullptr ? PyObject_GenericGetAttr(first, attribute) : nullptr;
  const bool is_listed =
      name != nullptr && PyUnicode_CheckExact(name) && PySet_Contains(wrapper.names, name) == 1;
  Py_XDECREF(attribute);
  Py_XDECREF(name);
  return is_listed;
}

PyObject* call_both(PyObject* holder, PyObject* arguments, PyObject* keywords) {
  const Wrapper& wrapper = *static_cast<Wrapper*>(PyModule_GetState(holder));
  PyObject* result = PyObject_Call(wrapper.original, arguments, keywords);
  if (result == nullptr && !wrapper.follows_errors) return nullptr;
  const SavedException raised;
  if (is_wanted(wrapper, arguments)) Py_XDECREF(call_shielded(wrapper.callback, arguments));
  return result;
}

// The references are never released, because the program may keep the wrapper indefinitely.
PyObject* py_followed_by(PyObject*, PyObject* arguments) {
  PyObject *original, *callback, *names, *module_name;
  const char* name;
  int follows_errors;
  if (!PyArg_ParseTuple(arguments, "OOOUsp", &original, &callback, &names, &module_name, &name,
                        &follows_errors)) {
    return nullptr;
  }
  PyObject* holder = PyModule_Create(&holder_definition);
  if (holder == nullptr) return nullptr;
  Wrapper& wrapper = *static_cast<Wrapper*>(PyModule_GetState(holder));
  wrapper = {{strdup(name), reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(call_both)),
              METH_VARARGS | METH_KEYWORDS, nullptr},
             Py_NewRef(original),
             Py_NewRef(callback),
             Py_NewRef(names),
             follows_errors != 0};
  return PyCFunction_NewEx(&wrapper.definition, holder, module_name);
}

PyMethodDef functions[] = {
    {"followed_by", py_followed_by, METH_VARARGS, nullptr},
    {},
};

const NativePart part("followers", functions);

}  // namespace
}  // namespace opprof
