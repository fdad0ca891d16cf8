// Hooks the functions that make up the parts of a step: loaders, backward, optimizers, collectives.
//
// A hook replaces the pointer through which a function is called, so it adds no frame. For a native
// function that pointer is in its method definition. A Python function's pointer is used only by
// callers in C, such as `for`, and by calls with *args, such as a decorator's.

#include <algorithm>
#include <array>
#include <utility>

#include "module_parts.h"
#include "steps/loaders.h"
#include "steps/loops.h"
#include "steps/models.h"
#include "tasks/slot_patch.h"

namespace opprof {
namespace {

// features/step_parts.py has the same numbers.
enum class Role : uint8_t {
  kLoaderIter,
  kIteratorInit,
  kFetch,
  kIteratorEnd,
  kBackward,
  kUpdate,
  kZeroGrad,
  kCollective,
  kInference,
  kExecutor,
};

// The arguments of a vectorcall. A native function's calling conventions all fit in these words.
struct Call {
  PyObject* callee;
  PyObject* const* arguments;
  size_t count_and_flag;
  PyObject* keywords;
};

struct Hook {
  PyObject* function;  // never released
  Role role;
  bool is_native;
  Patch patch;

  PyObject* call_original(const Call& call) const {
    return patch.call_original(call.callee, call.arguments, call.count_and_flag, call.keywords);
  }

  // Returns null if there is none.
  PyObject* argument(const Call& call, size_t index) const {
    const bool exists = !is_native && index < positional_count(call.count_and_flag);
    return exists ? call.arguments[index] : nullptr;
  }
};

constexpr size_t kMaxHooks = 128;
Hook hooks[kMaxHooks];
size_t hook_count = 0;

PyObject* start_epoch(ThreadState& thread, const Hook& hook, const Call& call) {
  const bool is_init = hook.role == Role::kIteratorInit;
  PyObject* loader = hook.argument(call, is_init ? 1 : 0);
  if (loader == nullptr) return hook.call_original(call);
  PyObject* self = hook.argument(call, 0);
  const LoaderCall start = begin_epoch_start(thread, loader);
  PyObject* result = hook.call_original(call);
  end_epoch_start(start, is_init && result != nullptr ? self : result);
  return result;
}

PyObject* fetch(ThreadState& thread, const Hook& hook, const Call& call) {
  PyObject* iterator = hook.argument(call, 0);
  if (iterator == nullptr) return hook.call_original(call);
  const LoaderCall wait = begin_fetch(thread, iterator);
  PyObject* batch = hook.call_original(call);
  end_fetch(wait, iterator, batch != nullptr);
  return batch;
}

PyObject* end_iterator(ThreadState& thread, const Hook& hook, const Call& call) {
  const LoaderCall wait = begin_iterator_end(thread, hook.argument(call, 0));
  PyObject* result = hook.call_original(call);
  end_iterator_end(wait);
  return result;
}

PyObject* run_backward(ThreadState& thread, const Hook& hook, const Call& call) {
  const PartTicket ticket = enter_part(thread, StepPart::kBackward);
  PyObject* result = hook.call_original(call);
  if (leave_part(ticket) && result != nullptr) note_backward_end(thread);
  return result;
}

PyObject* run_optimizer(ThreadState& thread, const Hook& hook, const Call& call) {
  const PyObject* optimizer = hook.role == Role::kUpdate ? hook.argument(call, 0) : nullptr;
  const PartTicket ticket = begin_optimizer_call(thread);
  PyObject* result = hook.call_original(call);
  end_optimizer_call(ticket, result != nullptr ? optimizer : nullptr);
  return result;
}

PyObject* run_collective(ThreadState& thread, const Hook& hook, const Call& call) {
  const PartTicket ticket = enter_part(thread, StepPart::kCommunication);
  PyObject* result = hook.call_original(call);
  leave_part(ticket);
  return result;
}

PyObject* run_graph(ThreadState& thread, const Hook& hook, const Call& call) {
  const StepPart part = hook.role == Role::kInference ? StepPart::kForward : StepPart::kOther;
  const ModelCall run = begin_graph_run(thread, &hook, part);
  PyObject* result = hook.call_original(call);
  end_model_call(run);
  return result;
}

[[gnu::noinline]] PyObject* run_hook(const Hook& hook, const Call& call) {
  ThreadState* thread = is_recording() ? this_thread() : nullptr;
  if (thread == nullptr) return hook.call_original(call);
  switch (hook.role) {
    case Role::kLoaderIter:
    case Role::kIteratorInit:
      return start_epoch(*thread, hook, call);
    case Role::kFetch:
      return fetch(*thread, hook, call);
    case Role::kIteratorEnd:
      return end_iterator(*thread, hook, call);
    case Role::kBackward:
      return run_backward(*thread, hook, call);
    case Role::kUpdate:
    case Role::kZeroGrad:
      return run_optimizer(*thread, hook, call);
    case Role::kCollective:
      return run_collective(*thread, hook, call);
    default:
      return run_graph(*thread, hook, call);
  }
}

// A native function is not told which function it is, so each hook has an entry of its own.
template <size_t kIndex>
PyObject* entry(PyObject* callee, PyObject* const* arguments, size_t count, PyObject* keywords) {
  return run_hook(hooks[kIndex], {callee, arguments, count, keywords});
}

template <size_t... kIndexes>
constexpr auto make_entries(std::index_sequence<kIndexes...>) {
  return std::array<Vectorcall, kMaxHooks>{entry<kIndexes>...};
}

constexpr auto kEntries = make_entries(std::make_index_sequence<kMaxHooks>());

// Returns the pointer in a native function's definition, or null if it is not where it should be.
Word* native_slot(PyObject* function) {
  constexpr size_t kDefinitionWord = 2;
  auto* definition = reinterpret_cast<PyMethodDef*>(words_of(function)[kDefinitionWord]);
  const bool fits = (definition->ml_flags & METH_METHOD) == 0 &&
                    definition->ml_meth == PyCFunction_GetFunction(function);
  return fits ? reinterpret_cast<Word*>(&definition->ml_meth) : nullptr;
}

PyObject* py_hook(PyObject*, PyObject* arguments) {
  PyObject* function;
  uint8_t role;
  if (!PyArg_ParseTuple(arguments, "Ob", &function, &role)) return nullptr;
  const bool is_native = PyCFunction_Check(function);
  Word* slot =
      is_native ? native_slot(function) : reinterpret_cast<Word*>(&vectorcall_of(function));
  // A bound method is a new object each time, so a function is known by its slot.
  static Word* slots[kMaxHooks];
  const auto index = static_cast<size_t>(std::find(slots, slots + hook_count, slot) - slots);
  if (slot == nullptr || index == kMaxHooks) Py_RETURN_FALSE;
  if (index == hook_count) {
    slots[hook_count++] = slot;
    hooks[index] = {Py_NewRef(function), Role{role}, is_native, {}};
  }
  Patch& patch = hooks[index].patch;
  if (!patch.is_applied()) patch.apply(slot, kEntries[index]);
  return PyBool_FromLong(patch.is_applied());
}

PyObject* py_unhook_all(PyObject*, PyObject*) {
  for (Hook* hook = hooks; hook != hooks + hook_count; ++hook) hook->patch.revert();
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"hook", py_hook, METH_VARARGS, nullptr},
    {"unhook_all", py_unhook_all, METH_NOARGS, nullptr},
    {},
};

const NativePart part("step_parts", functions);

}  // namespace
}  // namespace opprof
