#include "lifecycle/shield.h"

#include <pthread.h>

#include <cstdint>

#include "module_parts.h"

// CPython exports these outside its stable ABI. The last two exist from 3.11.
extern "C" {
[[gnu::weak]] extern unsigned long _PyRuntime[];
[[gnu::weak]] int _PyOS_IsMainThread();
PyObject* PyInstanceMethod_New(PyObject*);
[[gnu::weak]] void PyThreadState_EnterTracing(PyThreadState*);
[[gnu::weak]] void PyThreadState_LeaveTracing(PyThreadState*);
}

namespace opprof {
namespace {

constexpr size_t kRuntimeWordsToSearch = 512;
constexpr size_t kTracingOffsetInPython310 = 44;

// Handlers run only on the thread whose id is in _PyRuntime.main_thread, so clearing that field
// holds them off. Blocking the signals would not: another thread would receive them, and leave the
// handlers to this one. The field's offset differs between versions, so it is found by its value.
unsigned long* find_main_thread_field() {
  for (unsigned long* word = _PyRuntime; word != _PyRuntime + kRuntimeWordsToSearch; ++word) {
    if (*word != pthread_self()) continue;
    *word = 0;
    const bool is_the_field = _PyOS_IsMainThread() == 0;
    *word = pthread_self();
    return is_the_field ? word : nullptr;
  }
  return nullptr;
}

// Returns null where handlers cannot run anyway: on other threads, and within a shielded call.
unsigned long* hold_signals() {
  static unsigned long* field = nullptr;
  if (_PyRuntime == nullptr || _PyOS_IsMainThread == nullptr || !_PyOS_IsMainThread()) {
    return nullptr;
  }
  if (field == nullptr) field = find_main_thread_field();
  if (field != nullptr) *field = 0;
  return field;
}

int check_signals(void*) { return PyErr_CheckSignals(); }

// The interpreter has stopped checking for the signals that it could not handle, so a pending call
// makes it check again.
void release_signals(unsigned long* field) {
  if (field == nullptr) return;
  *field = pthread_self();
  Py_AddPendingCall(check_signals, nullptr);
}

// Python does not trace a thread that is inside a trace function, so the agent raises that count.
int& tracing_depth_in_python_310(PyThreadState* state) {
  return *reinterpret_cast<int*>(reinterpret_cast<uintptr_t>(state) + kTracingOffsetInPython310);
}

void pause_tracing(PyThreadState* state) {
  if (PyThreadState_EnterTracing != nullptr) return PyThreadState_EnterTracing(state);
  tracing_depth_in_python_310(state) += 1;
}

void resume_tracing(PyThreadState* state) {
  if (PyThreadState_LeaveTracing != nullptr) return PyThreadState_LeaveTracing(state);
  tracing_depth_in_python_310(state) -= 1;
}

PyObject* py_wrap(PyObject*, PyObject* function) {
  static PyMethodDef definition = {
      "shielded", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(call_shielded)),
      METH_VARARGS | METH_KEYWORDS, nullptr};
  return PyCFunction_New(&definition, function);
}

PyObject* py_as_method(PyObject*, PyObject* function) { return PyInstanceMethod_New(function); }

PyMethodDef functions[] = {
    {"wrap", py_wrap, METH_O, nullptr},
    {"as_method", py_as_method, METH_O, nullptr},
    {},
};

const NativePart part("shield", functions);

}  // namespace

PyObject* call_shielded(PyObject* function, PyObject* arguments, PyObject* keywords) {
  PyThreadState* state = PyThreadState_Get();
  unsigned long* held = hold_signals();
  pause_tracing(state);
  PyObject* result = PyObject_Call(function, arguments, keywords);
  resume_tracing(state);
  release_signals(held);
  return result;
}

}  // namespace opprof
