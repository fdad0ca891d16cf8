#include "lifecycle/callback_thread.h"

#include <Python.h>
#include <signal.h>

#include "base/atomics.h"

// In the stable ABI, but not in its headers.
extern "C" void PyThreadState_DeleteCurrent();

namespace opprof {
namespace {

PyObject* agent_callback = nullptr;
PyObject* gc_pause = nullptr;
PyInterpreterState* interpreter = nullptr;
int threads_starting = 0;

// A thread whose state exists before Python begins to exit is treated as a daemon thread.
PyThreadState* new_state_unless_exiting() {
  {
    TableLock lock;
    if (agent_callback == nullptr) return nullptr;
    ++threads_starting;
  }
  PyThreadState* state = Py_IsInitialized() ? PyThreadState_New(interpreter) : nullptr;
  TableLock lock;
  publish(threads_starting, threads_starting - 1);
  return state;
}

// No collection may start during the call that begins the pause.
void begin_gc_pause(PyObject* pause) {
  const bool was_collecting = PyGC_Disable() != 0;
  Py_XDECREF(PyObject_CallMethod(pause, "begin", nullptr));
  PyErr_Clear();
  if (was_collecting) PyGC_Enable();
}

void* run(void*) {
  PyThreadState* state = new_state_unless_exiting();
  if (state == nullptr) return nullptr;
  PyEval_RestoreThread(state);
  if (PyObject* function = agent_callback) {
    PyObject* pause = gc_pause;
    begin_gc_pause(pause);
    Py_XDECREF(PyObject_CallNoArgs(function));
    PyErr_Clear();
    Py_XDECREF(PyObject_CallMethod(pause, "end", nullptr));
    PyErr_Clear();
  }
  PyThreadState_Clear(state);
  PyThreadState_DeleteCurrent();
  return nullptr;
}

// The wait is bounded, because a forked child inherits the count but not the thread.
void wait_for_starting_threads() {
  for (int waited_ms = 0; waited_ms < 200 && load(threads_starting) != 0; ++waited_ms) usleep(1000);
}

}  // namespace

void set_agent_callback(PyObject* function, PyObject* pause) {
  // The references are never released, as a thread may be using them.
  Py_XINCREF(function);
  Py_XINCREF(pause);
  gc_pause = pause;
  {
    TableLock lock;
    agent_callback = function;
    interpreter = PyInterpreterState_Get();
  }
  if (function == nullptr) wait_for_starting_threads();
}

void run_agent_callback() { start_quiet_thread(run, nullptr); }

void start_quiet_thread(void* (*function)(void*), void* argument) {
  sigset_t all, previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread;
  if (pthread_create(&thread, nullptr, function, argument) == 0) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace opprof
