// A signal that arrives while the agent starts in a child is held, and then handled in the next
// Python code. If that were another library's fork hook, Python would drop the handler's exception.
// So the agent's hook must be the last, and each child registers it anew just before the hooks run.

#include "lifecycle/forks.h"

#include <pthread.h>
#include <sys/mman.h>

#include "core/segment.h"
#include "lifecycle/shield.h"
#include "module_parts.h"

// Exported by every version, but outside the stable ABI.
extern "C" int PyGILState_Check();

namespace opprof {
namespace {

PyObject* child_function = nullptr;
PyObject* register_hook = nullptr;
pthread_t forking_thread = 0;

// A child inherits its ancestors' registrations, of which only the last may act.
int registrations = 0;
int calls_left = 0;

PyObject* py_in_child(PyObject*, PyObject*) {
  if (calls_left == 0 || --calls_left != 0) Py_RETURN_NONE;
  // The child's own segment takes the place of the parent's, so a second view of that is kept.
  void* parents = mremap(segment, 0, sizeof(Header), MREMAP_MAYMOVE);
  PyObject* no_arguments = PyTuple_New(0);
  PyObject* has_told_viewers = call_shielded(child_function, no_arguments);
  PyErr_Clear();
  if (parents != MAP_FAILED) {
    if (has_told_viewers != Py_True) count_loss(Loss::kUnseenChild, *static_cast<Header*>(parents));
    munmap(parents, sizeof(Header));
  }
  Py_XDECREF(has_told_viewers);
  Py_DECREF(no_arguments);
  Py_RETURN_NONE;
}

PyObject* py_prepare(PyObject*, PyObject* arguments) {
  if (!PyArg_ParseTuple(arguments, "OO", &child_function, &register_hook)) return nullptr;
  Py_INCREF(child_function);
  Py_INCREF(register_hook);
  Py_RETURN_NONE;
}

PyObject* py_expect(PyObject*, PyObject* is_forking) {
  forking_thread = is_forking == Py_True ? pthread_self() : 0;
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"prepare", py_prepare, METH_VARARGS, nullptr},
    {"expect", py_expect, METH_O, nullptr},
    {"in_child", py_in_child, METH_NOARGS, nullptr},
    {},
};

const NativePart part("forks", functions);

}  // namespace

void queue_child_function() {
  const bool is_pythons_fork = forking_thread == pthread_self() && PyGILState_Check() != 0;
  forking_thread = 0;
  calls_left = 0;
  if (!is_pythons_fork) return;
  // A collection would run finalisers before Python has repaired its locks.
  const bool was_collecting = PyGC_Disable() != 0;
  if (PyObject* result = PyObject_CallNoArgs(register_hook)) {
    Py_DECREF(result);
    calls_left = ++registrations;
  }
  PyErr_Clear();
  if (was_collecting) PyGC_Enable();
}

}  // namespace opprof
