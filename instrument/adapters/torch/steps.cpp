#include "adapters/torch/steps.h"

#include "call_sites/python_frames.h"
#include "call_sites/sites.h"
#include "hooks/got.h"
#include "module_parts.h"
#include "steps/loops.h"

namespace opprof::torch {
namespace {

PyObject* step_code = nullptr;  // never released
uintptr_t finalize_backward = 0;

// The scope's name has only the optimizer's class, and a GAN has two of the same class. So the
// optimizer is taken from the *args of the frame that opens the scope. Failing that, all are one.
const void* running_optimizer(ThreadState& thread) {
  constexpr int kMostFrames = 8;
  const void* optimizer = &step_code;
  with_frames(thread, [&] {
    auto frame = PythonFrame<TrustedMemory>::innermost();
    for (int left = kMostFrames; frame.exists() && left > 0; --left, frame = frame.caller()) {
      if (frame.code() != reinterpret_cast<uintptr_t>(step_code)) continue;
      // These two calls only read a tuple that the frame owns, so they need no GIL.
      auto* arguments = reinterpret_cast<PyObject*>(frame.first_argument());
      if (arguments != nullptr && PyTuple_CheckExact(arguments) && PyTuple_Size(arguments) > 0) {
        optimizer = PyTuple_GetItem(arguments, 0);
      }
      return;
    }
  });
  return optimizer;
}

// An exception skips leave_part(). The end of the backward pass then puts the part right.
void wait_for_gradients(void* reducer) {
  PartTicket ticket;
  if (opprof_thread != nullptr && is_recording()) {
    ticket = enter_part(*opprof_thread, StepPart::kCommunication);
  }
  call<void>(finalize_backward, reducer);
  leave_part(ticket);
}

PyObject* py_set_step_code(PyObject*, PyObject* code) {
  if (code != step_code) step_code = Py_NewRef(code);
  Py_RETURN_NONE;
}

PyObject* py_reducer_hook(PyObject*, PyObject* arguments) {
  if (!PyArg_ParseTuple(arguments, "k", &finalize_backward)) return nullptr;
  return address_as_int(wait_for_gradients);
}

PyMethodDef functions[] = {
    {"set_step_code", py_set_step_code, METH_O, nullptr},
    {"reducer_hook", py_reducer_hook, METH_VARARGS, nullptr},
    {},
};

const NativePart part("torch_steps", functions);

}  // namespace

OptimizerScope begin_optimizer_scope(ThreadState& thread, std::string_view name) {
  const bool is_update = name.rfind("Optimizer.step#", 0) == 0;
  if (!is_update && name.rfind("Optimizer.zero_grad#", 0) != 0) return {};
  const void* updated = is_update ? running_optimizer(thread) : nullptr;
  return {begin_optimizer_call(thread), updated};
}

void end_optimizer_scope(const OptimizerScope& scope) {
  end_optimizer_call(scope.part, scope.updated);
}

}  // namespace opprof::torch
