#include "phase_hooks.h"

#include <unwind.h>

#include "op_stack.h"

namespace opprof {

struct PhaseHook {
  const void* target;
  uint32_t stack_bytes;  // a multiple of 16, which keeps the stack aligned
  Phase phase;
  uint8_t phase_bit;
};

static_assert(sizeof(PhaseHook) == OPPROF_HOOK_SIZE);
static_assert(offsetof(PhaseHook, target) == OPPROF_HOOK_TARGET);
static_assert(offsetof(PhaseHook, stack_bytes) == OPPROF_HOOK_STACK_BYTES);
static_assert(offsetof(PhaseHook, phase) == OPPROF_HOOK_PHASE);
static_assert(offsetof(PhaseHook, phase_bit) == OPPROF_HOOK_PHASE_BIT);
static_assert(offsetof(ThreadState, hookable_phases) == OPPROF_THREAD_HOOKABLE_PHASES);

extern "C" {

PhaseHook opprof_hooks[OPPROF_MAX_HOOKS];

// Ends the phase when an exception passes through a trampoline. As a personality routine it needs
// no landing pad, and so no C++ runtime.
_Unwind_Reason_Code opprof_unwind_phase(int, _Unwind_Action actions, _Unwind_Exception_Class,
                                        _Unwind_Exception*, _Unwind_Context*) {
  if ((actions & _UA_CLEANUP_PHASE) != 0) opprof_leave_phase();
  return _URC_CONTINUE_UNWIND;
}
}

const void* make_trampoline(const void* target, Phase phase, uint32_t stack_words) {
  static uint32_t hooks_used = 0;
  if (hooks_used == OPPROF_MAX_HOOKS) return nullptr;
  opprof_hooks[hooks_used] = {target, (stack_words + 1) / 2 * 16, phase,
                              static_cast<uint8_t>(1u << static_cast<uint8_t>(phase))};
  return cpu::trampoline(hooks_used++);
}

}  // namespace opprof
