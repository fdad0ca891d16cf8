// Times the tracing and compiling of a function as one pause.
//
// A compiler runs ops on fake tensors, calls layers and even runs backward. None of that is the
// program's work, so the thread is hidden from every hook until the compiler is done.

#include "call_sites/sites.h"
#include "core/op_stack.h"
#include "core/open_ops.h"
#include "core/recording.h"
#include "module_parts.h"
#include "pauses/pauses.h"

namespace opprof {
namespace {

struct Compile {
  const PyObject* owner;  // only compared, to tell its end from that of a compile within it
  PauseKey key;
  uint32_t epoch;
  uint64_t start_ns;
  uint64_t resumed_ns;  // later than the start, once shapes have been inferred
  bool is_inferring_shapes;
};

Compile compiles[1 + kMaxThreads];

void add_pause_until_now(ThreadState& thread, const Compile& compile) {
  const uint64_t now_ns = end_wait(thread);
  if (compile.epoch == load(recording.epoch)) {
    add_pause(thread, compile.key, compile.resumed_ns, now_ns);
  }
}

// A compile can take minutes, so readers see it among the open calls meanwhile.
void publish_as_open(ThreadState& thread, const Compile& compile) {
  if (thread.depth == kMaxDepth || compile.key.name == kNoRange) return;
  OpFrame frame{};
  frame.name = compile.key.name;
  frame.resumed_ns = compile.start_ns;
  publish_open_op(thread, frame, compile.key.site);
}

PyObject* py_begin(PyObject*, PyObject* arguments) {
  PyObject* owner;
  const char* name;
  if (!PyArg_ParseTuple(arguments, "Oy", &owner, &name)) return nullptr;
  ThreadState* thread = is_recording() ? this_thread() : nullptr;
  if (thread == nullptr) Py_RETURN_FALSE;
  const PauseKey key{Pause::kCompile, intern_pause(Pause::kCompile, name), site_under_gil(), 0};
  const uint64_t now_ns = begin_wait(*thread);
  compiles[thread->slot] = {owner, key, load(recording.epoch), now_ns, now_ns, false};
  publish_as_open(*thread, compiles[thread->slot]);
  hide_thread();
  Py_RETURN_TRUE;
}

PyObject* py_end(PyObject*, PyObject* owner) {
  ThreadState* thread = hidden_thread();
  if (thread == nullptr || compiles[thread->slot].owner != owner) Py_RETURN_NONE;
  const Compile& compile = compiles[thread->slot];
  show_thread();
  if (thread->depth < kMaxDepth) withdraw_open_op(*thread);
  if (!is_recording() || compile.epoch != load(recording.epoch)) Py_RETURN_NONE;
  add_pause_until_now(*thread, compile);
  const uint64_t now_ns = std::max(thread->clock.now(), compile.start_ns);
  return PyLong_FromUnsignedLongLong(now_ns - compile.start_ns);
}

PyObject* py_add(PyObject*, PyObject* arguments) {
  uint64_t index, count, duration_ns;
  if (!PyArg_ParseTuple(arguments, "kkk", &index, &count, &duration_ns)) return nullptr;
  const bool is_warming_up = is_recording() && segment->header.warmup_ns != 0 && !is_counting_now();
  if (is_recording() && !is_warming_up && index < kMaxCompiledFunctions) {
    CompileSums& sums = segment->pauses.compiles[index];
    publish(sums.count, sums.count + count);
    publish(sums.total_ns, sums.total_ns + duration_ns);
  }
  Py_RETURN_NONE;
}

// The time goes to the op that is being traced, as its infershape, and not to the pause.
PyObject* infer_shapes(PyObject* original, PyObject* arguments, PyObject* keywords) {
  ThreadState* thread = hidden_thread();
  if (thread == nullptr || !is_recording() || !is_armed(*thread, Phase::kInfershape) ||
      compiles[thread->slot].is_inferring_shapes) {
    return PyObject_Call(original, arguments, keywords);
  }
  Compile& compile = compiles[thread->slot];
  add_pause_until_now(*thread, compile);
  compile.is_inferring_shapes = true;
  enter_phase(*thread, Phase::kInfershape);
  PyObject* result = PyObject_Call(original, arguments, keywords);
  if (hidden_thread() != thread) return result;  // the call forked
  leave_phase(*thread);
  compile.is_inferring_shapes = false;
  compile.resumed_ns = begin_wait(*thread);
  return result;
}

PyObject* py_as_infershape(PyObject*, PyObject* original) {
  static PyMethodDef definition = {
      "abstract_eval", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(infer_shapes)),
      METH_VARARGS | METH_KEYWORDS, nullptr};
  return PyCFunction_New(&definition, original);
}

PyObject* py_set_measured(PyObject*, PyObject* is_measured) {
  set_measured(Pause::kCompile, is_measured == Py_True);
  Py_RETURN_NONE;
}

PyObject* py_is_compiling(PyObject*, PyObject*) {
  return PyBool_FromLong(hidden_thread() != nullptr);
}

PyMethodDef functions[] = {
    {"begin", py_begin, METH_VARARGS, nullptr},
    {"end", py_end, METH_O, nullptr},
    {"add", py_add, METH_VARARGS, nullptr},
    {"as_infershape", py_as_infershape, METH_O, nullptr},
    {"is_compiling", py_is_compiling, METH_NOARGS, nullptr},
    {"set_measured", py_set_measured, METH_O, nullptr},
    {},
};

const NativePart part("compiles", functions);

}  // namespace
}  // namespace opprof
