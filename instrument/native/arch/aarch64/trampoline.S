// Trampoline N calls opprof_hooks[N].target with its own arguments, whatever their types, and
// returns its result. It keeps every argument and return register of AAPCS64, and uses only x9 to
// x17, which no call keeps.

#include "hooks/trampolines.h"

// From x29, which points at the saved x29 and x30.
#define RESULT_AND_HOOK -16
#define INTEGERS(n) (-80 + 8 * n)
#define VECTORS(n) (-208 + 16 * n)
#define FRAME_BYTES 208

        .text

// x16 is the hook. When its kind is not armed, the target is entered as if it were not hooked.
.macro  body kind
        .p2align 4
through_\kind:
        .cfi_startproc
        .cfi_personality 0x1b, opprof_unwind_\kind  // 0x1b: a 32-bit offset from here
        adrp    x9, :gottprel:opprof_thread
        ldr     x9, [x9, :gottprel_lo12:opprof_thread]
        mrs     x10, tpidr_el0
        ldr     x9, [x10, x9]
        cbz     x9, 1f
        .ifc    \kind, phase
        ldrb    w10, [x9, OPPROF_ARMED_PHASES]
        ldrb    w11, [x16, OPPROF_HOOK_PHASE_BIT]
        tst     w10, w11
        .else
        ldrb    w10, [x9, OPPROF_ARE_OPS_ARMED]
        tst     w10, w10
        .endif
        b.ne    2f
1:      ldr     x17, [x16, OPPROF_HOOK_TARGET]
        br      x17

2:      stp     x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        mov     x29, sp
        .cfi_def_cfa_register x29
        sub     sp, sp, FRAME_BYTES
        stp     x8, x16, [x29, RESULT_AND_HOOK]
        stp     x0, x1, [x29, INTEGERS(0)]
        stp     x2, x3, [x29, INTEGERS(2)]
        stp     x4, x5, [x29, INTEGERS(4)]
        stp     x6, x7, [x29, INTEGERS(6)]
        stp     q0, q1, [x29, VECTORS(0)]
        stp     q2, q3, [x29, VECTORS(2)]
        stp     q4, q5, [x29, VECTORS(4)]
        stp     q6, q7, [x29, VECTORS(6)]

        // Repeat the caller's stack arguments below this frame.
        ldrh    w10, [x16, OPPROF_HOOK_STACK_BYTES]
        cbz     w10, 4f
3:      ldr     q16, [x29, x10]
        str     q16, [sp, -16]!
        subs    x10, x10, 16
        b.ne    3b

4:      mov     x0, x9
        mov     x1, x16
        bl      opprof_enter_\kind

        ldp     x8, x16, [x29, RESULT_AND_HOOK]
        ldp     x0, x1, [x29, INTEGERS(0)]
        ldp     x2, x3, [x29, INTEGERS(2)]
        ldp     x4, x5, [x29, INTEGERS(4)]
        ldp     x6, x7, [x29, INTEGERS(6)]
        ldp     q0, q1, [x29, VECTORS(0)]
        ldp     q2, q3, [x29, VECTORS(2)]
        ldp     q4, q5, [x29, VECTORS(4)]
        ldp     q6, q7, [x29, VECTORS(6)]
        ldr     x17, [x16, OPPROF_HOOK_TARGET]
        blr     x17

        // A struct of four floating-point members comes back in q0 to q3.
        stp     x0, x1, [x29, INTEGERS(0)]
        stp     q0, q1, [x29, VECTORS(0)]
        stp     q2, q3, [x29, VECTORS(2)]
        bl      opprof_leave_\kind
        ldp     x0, x1, [x29, INTEGERS(0)]
        ldp     q0, q1, [x29, VECTORS(0)]
        ldp     q2, q3, [x29, VECTORS(2)]
        mov     sp, x29
        ldp     x29, x30, [sp], 16
        .cfi_def_cfa sp, 0
        .cfi_restore x29
        .cfi_restore x30
        ret
        .cfi_endproc
.endm

.macro  trampoline kind
        adrp    x16, opprof_hooks + OPPROF_HOOK_SIZE * index
        add     x16, x16, :lo12:opprof_hooks + OPPROF_HOOK_SIZE * index
        b       through_\kind
        .set    index, index + 1
.endm

        .p2align 4
        .globl  opprof_trampolines
        .hidden opprof_trampolines
        .type   opprof_trampolines, %function
opprof_trampolines:
        .cfi_startproc
        .set    index, 0
        .rept   OPPROF_MAX_PHASE_HOOKS
        trampoline phase
        .endr
        .rept   OPPROF_MAX_HOOKS - OPPROF_MAX_PHASE_HOOKS
        trampoline op
        .endr
        .cfi_endproc
        .size   opprof_trampolines, . - opprof_trampolines

        body    phase
        body    op

        .section .note.GNU-stack, "", %progbits
