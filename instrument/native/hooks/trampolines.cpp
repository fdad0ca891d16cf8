#include "hooks/trampolines.h"

#include <unwind.h>

#include <cstring>

#include "call_sites/sampling.h"
#include "core/op_stack.h"
#include "core/recording.h"
#include "module_parts.h"

namespace opprof {

struct Hook {
  uintptr_t target;
  uint16_t stack_bytes;  // a multiple of 16, which keeps the stack aligned
  uint8_t phase_bit;
  Phase phase;
  Framework framework;
  NameId name;  // 0 until the first call: most operators never run, and should take no room
};

static_assert(sizeof(Hook) == OPPROF_HOOK_SIZE);
static_assert(offsetof(Hook, target) == OPPROF_HOOK_TARGET);
static_assert(offsetof(Hook, stack_bytes) == OPPROF_HOOK_STACK_BYTES);
static_assert(offsetof(Hook, phase_bit) == OPPROF_HOOK_PHASE_BIT);
static_assert(offsetof(ThreadState, hooks) == 0);
static_assert(OPPROF_ALL_PHASE_BITS == (1 << kPhaseCount) - 1);

extern "C" {
Hook opprof_hooks[OPPROF_MAX_HOOKS];
}

namespace {

// Trampolines nest as calls do, so the innermost op with this key is the one that ends.
constexpr OpKey kHookedOp = 2;

const char* op_names[OPPROF_MAX_HOOKS];

uint32_t phase_hooks_used = 0;
uint32_t op_hooks_used = 0;

uint16_t stack_bytes(uint32_t words) { return static_cast<uint16_t>((words + 1) / 2 * 16); }

[[gnu::cold, gnu::noinline]] void give_name(Hook& hook) {
  publish(hook.name, intern_name(op_names[&hook - opprof_hooks], hook.framework, Span::kOp));
}

PyObject* py_for_phase(PyObject*, PyObject* arguments) {
  uintptr_t target;
  uint8_t phase;
  uint32_t stack_words;
  if (!PyArg_ParseTuple(arguments, "kbI", &target, &phase, &stack_words)) return nullptr;
  if (phase >= kPhaseCount) return PyErr_Format(PyExc_ValueError, "no such phase");
  if (phase_hooks_used == OPPROF_MAX_PHASE_HOOKS) return PyLong_FromLong(0);
  const uint32_t index = phase_hooks_used++;
  const auto bit = static_cast<uint8_t>(1u << phase);
  opprof_hooks[index] = {target, stack_bytes(stack_words), bit, Phase{phase}, {}, 0};
  return address_as_int(cpu::trampoline(index));
}

PyObject* py_for_op(PyObject*, PyObject* arguments) {
  uintptr_t target;
  const char* name;
  uint8_t framework;
  uint32_t stack_words;
  if (!PyArg_ParseTuple(arguments, "ksbI", &target, &name, &framework, &stack_words)) {
    return nullptr;
  }
  if (framework >= kFrameworkCount) return PyErr_Format(PyExc_ValueError, "no such framework");
  const uint32_t index = OPPROF_MAX_PHASE_HOOKS + op_hooks_used;
  if (index == OPPROF_MAX_HOOKS || (op_names[index] = strdup(name)) == nullptr) {
    return PyLong_FromLong(0);
  }
  ++op_hooks_used;
  opprof_hooks[index] = {target, stack_bytes(stack_words), 0, {}, Framework{framework}, 0};
  return address_as_int(cpu::trampoline(index));
}

PyMethodDef functions[] = {
    {"for_phase", py_for_phase, METH_VARARGS, nullptr},
    {"for_op", py_for_op, METH_VARARGS, nullptr},
    {},
};

const NativePart part("trampolines", functions);

}  // namespace

extern "C" {

[[gnu::used, gnu::flatten]] void opprof_enter_phase(ThreadState* thread, Hook* hook) {
  enter_phase(*thread, hook->phase);
}

[[gnu::used, gnu::flatten]] void opprof_leave_phase() {
  if (rarely(opprof_thread == nullptr)) return;
  leave_phase(*opprof_thread);
}

[[gnu::used, gnu::flatten]] void opprof_enter_op(ThreadState* thread, Hook* hook) {
  if (rarely(!is_recording())) return;
  if (load(hook->name) == 0) give_name(*hook);
  if (begin_op(*thread, kHookedOp, load(hook->name), OpRole::kOperator)) choose_shapes(*thread);
}

[[gnu::used, gnu::flatten]] void opprof_leave_op() {
  if (rarely(opprof_thread == nullptr)) return;
  end_op(*opprof_thread, kHookedOp);
}

// The next two functions run when an exception passes through a trampoline. As personality routines
// they need no landing pad, and so no C++ runtime.
[[gnu::used]] _Unwind_Reason_Code opprof_unwind_phase(int, _Unwind_Action actions) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) opprof_leave_phase();
  return _URC_CONTINUE_UNWIND;
}

[[gnu::used]] _Unwind_Reason_Code opprof_unwind_op(int, _Unwind_Action actions) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) opprof_leave_op();
  return _URC_CONTINUE_UNWIND;
}
}

void forget_op_names() {
  for (uint32_t used = 0; used < op_hooks_used; ++used) {
    publish(opprof_hooks[OPPROF_MAX_PHASE_HOOKS + used].name, 0);
  }
}

}  // namespace opprof
