// Trampolines: stand-ins for a function, which time it as a phase of the running op.
// The assembler includes this file too, for the numbers that both sides must agree on.
#pragma once

#define OPPROF_MAX_HOOKS 4096
#define OPPROF_HOOK_SIZE 16
#define OPPROF_HOOK_TARGET 0
#define OPPROF_HOOK_STACK_BYTES 8
#define OPPROF_HOOK_PHASE 12
#define OPPROF_HOOK_PHASE_BIT 13
#define OPPROF_THREAD_HOOKABLE_PHASES 0

#ifndef __ASSEMBLER__

#include "layout.h"

namespace opprof {

// `stack_words` must cover all that `target` takes on the stack; more does no harm.
// Returns null if the processor has no port, or all trampolines are in use.
const void* make_trampoline(const void* target, Phase phase, uint32_t stack_words);

}  // namespace opprof

#endif
