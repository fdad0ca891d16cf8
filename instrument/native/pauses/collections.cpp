#include "pauses/collections.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/vectorcall.h"
#include "call_sites/sites.h"
#include "core/recording.h"
#include "module_parts.h"

namespace opprof {
namespace {

constexpr long kOldestGeneration = 2;
constexpr uint64_t kLongCollectionNs = 1'000'000;

// Only one collection runs at a time.
bool is_collecting = false;
OpenPause outer;
Collection present;
Collection last_long;
[[gnu::tls_model("initial-exec")]] __thread bool is_collector = false;

void keep_if_long() {
  present.end_ns = monotonic_ns();
  if (present.end_ns - present.start_ns < kLongCollectionNs) return;
  present.key.other_tid = static_cast<uint32_t>(syscall(SYS_gettid));
  last_long = present;
}

// Returns what a function of the gc module gives for a generation.
long of_generation(PyObject* function, long generation) {
  PyObject* figures = PyObject_CallNoArgs(function);
  PyObject* figure = figures != nullptr ? PyTuple_GetItem(figures, generation) : nullptr;
  const long value = figure != nullptr ? PyLong_AsLong(figure) : 0;
  Py_XDECREF(figures);
  return value;
}

// The collector starts a full collection by itself only when the youngest and the oldest generation
// are both over their thresholds. Since 3.12, a few objects may be freed before it begins.
bool is_full_collection_due(PyObject* functions) {
  PyObject* counts = PyTuple_GetItem(functions, 0);
  PyObject* thresholds = PyTuple_GetItem(functions, 1);
  const long young_threshold = of_generation(thresholds, 0);
  return PyGC_IsEnabled() && young_threshold > 0 &&
         of_generation(counts, 0) > young_threshold - young_threshold / 16 &&
         of_generation(counts, kOldestGeneration) > of_generation(thresholds, kOldestGeneration);
}

PauseKey key_of(PyObject* functions, PyObject* details) {
  PyObject* generation = PyDict_GetItemString(details, "generation");
  if (generation == nullptr || PyLong_AsLong(generation) != kOldestGeneration) {
    return {Pause::kGc, intern_pause(Pause::kGc), kNoBreakdown, 0};
  }
  const char* name = is_full_collection_due(functions) ? "full garbage collection" : "gc.collect()";
  return {Pause::kGc, intern_pause(Pause::kGc, name), site_under_gil(), 0};
}

void begin_collection(const PauseKey& key) {
  is_collecting = is_collector = true;
  present = {key, monotonic_ns(), 0};
  outer = begin_pause(key);
}

void end_collection() {
  is_collecting = is_collector = false;
  end_pause(outer);
  keep_if_long();
}

PyObject* py_on_collection(PyObject* holder, PyObject* const* arguments, Py_ssize_t count) {
  if (count == 2 && PyUnicode_Check(arguments[0]) && PyDict_Check(arguments[1])) {
    if (PyUnicode_CompareWithASCIIString(arguments[0], "start") != 0) {
      if (is_collecting) end_collection();
    } else if (is_recording() && Py_IsInitialized()) {
      // The interpreter's own collection at exit would look like a gc.collect() of the program's.
      auto* functions = static_cast<PyObject*>(PyCapsule_GetPointer(holder, nullptr));
      begin_collection(key_of(functions, arguments[1]));
    }
  }
  PyErr_Clear();
  Py_RETURN_NONE;
}

PyCFunction as_c_function(decltype(py_on_collection)* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(function));
}

// The usual way into a C function checks the recursion limit. A collection at that limit would
// then print a RecursionError that the program does not have without us.
PyObject* call_at_any_depth(PyObject* callback, PyObject* const* arguments, size_t flagged_count,
                            PyObject*) {
  const auto count = static_cast<Py_ssize_t>(positional_count(flagged_count));
  return py_on_collection(PyCFunction_GetSelf(callback), arguments, count);
}

// The list has the only reference, so this runs as soon as anyone takes the callback out of it.
// The interpreter does so as it exits, when the figures are still whole.
void on_removal(PyObject* holder) {
  is_collecting = false;
  if (Py_IsInitialized()) set_measured(Pause::kGc, false);
  Py_DECREF(static_cast<PyObject*>(PyCapsule_GetPointer(holder, nullptr)));
}

PyObject* py_new_callback(PyObject*, PyObject* functions) {
  static PyMethodDef definition = {"opprof_gc_timer", as_c_function(py_on_collection),
                                   METH_FASTCALL, nullptr};
  PyObject* holder = PyCapsule_New(Py_NewRef(functions), nullptr, on_removal);
  PyObject* callback = holder != nullptr ? PyCFunction_New(&definition, holder) : nullptr;
  Py_XDECREF(holder);
  if (callback == nullptr) return nullptr;
  vectorcall_of(callback) = call_at_any_depth;
  set_measured(Pause::kGc, true);
  return callback;
}

PyObject* py_is_callback(PyObject*, PyObject* object) {
  return PyBool_FromLong(PyCFunction_Check(object) &&
                         PyCFunction_GetFunction(object) == as_c_function(py_on_collection));
}

PyMethodDef functions[] = {
    {"is_callback", py_is_callback, METH_O, nullptr},
    {"new_callback", py_new_callback, METH_VARARGS, nullptr},
    {},
};

const NativePart part("collections", functions);

}  // namespace

void note_collection_so_far() {
  if (is_collecting && is_collector) keep_if_long();
}

const Collection& last_long_collection() { return last_long; }

}  // namespace opprof
