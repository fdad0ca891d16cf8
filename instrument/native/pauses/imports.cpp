// Times imports, with a wrapper for the function of importlib that finds and runs a module. It adds
// no Python frame, and is not called for a module that is loaded already.

#include "base/text_buffer.h"
#include "call_sites/sites.h"
#include "core/recording.h"
#include "module_parts.h"
#include "pauses/pauses.h"

namespace opprof {
namespace {

// The modules that a module imports in turn count under its name.
PauseKey key_of(PyObject* module_name) {
  const PauseKey* outer = innermost_pause();
  if (outer != nullptr && outer->kind == Pause::kImport) return *outer;
  TextBuffer name;
  name.add("import ");
  if (const char* text = PyUnicode_AsUTF8AndSize(module_name, nullptr)) name.add(text);
  PyErr_Clear();
  return {Pause::kImport, intern_pause(Pause::kImport, name.text()), site_under_gil(), 0};
}

PyObject* timed_import(PyObject* original, PyObject* arguments, PyObject* keywords) {
  if (!is_recording() || PyTuple_Size(arguments) == 0) {
    return PyObject_Call(original, arguments, keywords);
  }
  const OpenPause outer = begin_pause(key_of(PyTuple_GetItem(arguments, 0)));
  PyObject* module = PyObject_Call(original, arguments, keywords);
  end_pause(outer);
  return module;
}

PyObject* py_timed(PyObject*, PyObject* original) {
  static PyMethodDef definition = {
      "_find_and_load_unlocked",
      reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(timed_import)),
      METH_VARARGS | METH_KEYWORDS, nullptr};
  set_measured(Pause::kImport, true);
  return PyCFunction_New(&definition, original);
}

PyMethodDef functions[] = {
    {"timed", py_timed, METH_O, nullptr},
    {},
};

const NativePart part("imports", functions);

}  // namespace
}  // namespace opprof
