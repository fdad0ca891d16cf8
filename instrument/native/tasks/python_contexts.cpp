#include "tasks/python_contexts.h"

namespace opprof {
namespace {

constexpr uintptr_t kMaxOffset = 256;
constexpr uintptr_t kContextBytes = 48;

uintptr_t offset_in_thread_state(PyObject* context) {
  const auto state = reinterpret_cast<uintptr_t>(PyThreadState_Get());
  for (uintptr_t offset = 0; offset <= kMaxOffset; offset += sizeof context) {
    if (read_at<PyObject*>(state + offset) == context) return offset;
  }
  return 0;
}

uintptr_t try_contexts(PyObject* outer, PyObject* inner) {
  uintptr_t offset = 0;
  if (if_entered(outer) != nullptr || PyContext_Enter(outer) != 0) return 0;
  if (PyContext_Enter(inner) == 0) {
    if (outer_context(inner) == outer) offset = offset_in_thread_state(inner);
    PyContext_Exit(inner);
  }
  if (offset != offset_in_thread_state(outer)) offset = 0;
  PyContext_Exit(outer);
  return offset;
}

}  // namespace

bool find_context_layout() {
  if (context_offset != 0) return true;
  // The size of an instance follows the header of a type, and its name.
  const auto type = reinterpret_cast<uintptr_t>(&PyContext_Type);
  if (read_at<uintptr_t>(type + sizeof(PyVarObject) + sizeof(char*)) != kContextBytes) return false;
  PyObject* outer = PyContext_New();
  PyObject* inner = outer != nullptr ? PyContext_New() : nullptr;
  if (inner != nullptr) context_offset = try_contexts(outer, inner);
  Py_XDECREF(inner);
  Py_XDECREF(outer);
  PyErr_Clear();
  return context_offset != 0;
}

}  // namespace opprof
