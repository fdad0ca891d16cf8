// A trampoline wraps a function of any type, and times it as an operator or as a phase. The
// assembler includes this file too, for the numbers that both sides must agree on.
#pragma once

#define OPPROF_MAX_PHASE_HOOKS 4096  // these come first; the rest are for operators
#define OPPROF_MAX_HOOKS 7168
#define OPPROF_HOOK_SIZE 16
#define OPPROF_HOOK_TARGET 0
#define OPPROF_HOOK_STACK_BYTES 8
#define OPPROF_HOOK_PHASE_BIT 10
#define OPPROF_ALL_PHASE_BITS 31
#define OPPROF_PHASE_TRAMPOLINE_BYTES 256
#define OPPROF_OP_TRAMPOLINE_BYTES 64

// Offsets in PhaseLog, with which a ThreadState begins.
#define OPPROF_ARMED_PHASES 0
#define OPPROF_ARE_OPS_ARMED 1
#define OPPROF_CHANGES 2
#define OPPROF_MAX_CHANGES 3
#define OPPROF_ENTERED 4
#define OPPROF_TICKS 32

#ifndef __ASSEMBLER__

namespace opprof {

// Makes each trampoline look its name up again, after the table of names has been emptied.
void forget_op_names();

}  // namespace opprof

#endif
