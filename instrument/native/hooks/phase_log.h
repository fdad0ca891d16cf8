// The part of a thread's state that trampolines use without calling into C++.
#pragma once

#include <cstddef>
#include <cstdint>

#include "hooks/trampolines.h"

namespace opprof {

// Between two calls of a hook, the framework's code evicts it from the branch predictor. So a
// trampoline only logs a change of phase, and op_stack.cpp applies the whole log in one loop.
struct PhaseLog {
  static constexpr uint8_t kCapacity = 28;

  uint8_t armed_phases;  // a bit per Phase: trampolines of the others pass through
  bool are_ops_armed;
  uint8_t changes;
  uint8_t max_changes;         // beyond this many, trampolines call into C++
  uint8_t entered[kCapacity];  // the Phase's bit, or 0 for leaving the innermost
  uint64_t ticks[kCapacity];
};

static_assert(offsetof(PhaseLog, armed_phases) == OPPROF_ARMED_PHASES);
static_assert(offsetof(PhaseLog, are_ops_armed) == OPPROF_ARE_OPS_ARMED);
static_assert(offsetof(PhaseLog, changes) == OPPROF_CHANGES);
static_assert(offsetof(PhaseLog, max_changes) == OPPROF_MAX_CHANGES);
static_assert(offsetof(PhaseLog, entered) == OPPROF_ENTERED);
static_assert(offsetof(PhaseLog, ticks) == OPPROF_TICKS);

}  // namespace opprof
