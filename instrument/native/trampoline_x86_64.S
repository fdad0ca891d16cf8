// Trampoline N calls opprof_hooks[N].target with its own arguments, whatever their types, and
// returns its result. It keeps every argument and return register of the System V ABI, and uses
// only r10 and r11, which the dynamic linker's own stubs may clobber as well.

#include "phase_hooks.h"

#define HOOK -8(%rbp)
#define INTEGER(n) (-16 - 8 * n)(%rbp)
#define VECTOR(n) (-80 - 16 * n)(%rbp)
#define FRAME_BYTES 192

        .text
        .hidden opprof_hooks, opprof_enter_phase, opprof_leave_phase, opprof_unwind_phase

        .p2align 4
        .globl  opprof_trampolines
        .hidden opprof_trampolines
        .type   opprof_trampolines, @function
opprof_trampolines:
        .cfi_startproc
        .set    index, 0
        .rept   OPPROF_MAX_HOOKS
        endbr64
        lea     opprof_hooks + OPPROF_HOOK_SIZE * index(%rip), %r11
        jmp     choose_path
        .p2align 4
        .set    index, index + 1
        .endr

// Outside an op, or within the same phase already, the target is entered as if unhooked.
choose_path:
        mov     opprof_thread@gottpoff(%rip), %r10
        mov     %fs:(%r10), %r10
        test    %r10, %r10
        jz      1f
        movzbl  OPPROF_THREAD_HOOKABLE_PHASES(%r10), %r10d
        test    %r10b, OPPROF_HOOK_PHASE_BIT(%r11)
        jnz     timed_call
1:      jmp     *OPPROF_HOOK_TARGET(%r11)
        .cfi_endproc
        .size   opprof_trampolines, . - opprof_trampolines

        .p2align 4
        .type   timed_call, @function
timed_call:
        .cfi_startproc
        .cfi_personality 0x1b, opprof_unwind_phase  // 0x1b: a 32-bit offset from here
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        sub     $FRAME_BYTES, %rsp

        mov     %r11, HOOK
        mov     %rdi, INTEGER(0)
        mov     %rsi, INTEGER(1)
        mov     %rdx, INTEGER(2)
        mov     %rcx, INTEGER(3)
        mov     %r8, INTEGER(4)
        mov     %r9, INTEGER(5)
        mov     %rax, INTEGER(6)
        .irp    n, 0, 1, 2, 3, 4, 5, 6, 7
        movaps  %xmm\n, VECTOR(\n)
        .endr

        // Repeat the caller's stack arguments below this frame.
        mov     OPPROF_HOOK_STACK_BYTES(%r11), %eax
        test    %eax, %eax
        jz      2f
1:      push    8(%rbp, %rax)
        push    (%rbp, %rax)
        sub     $16, %eax
        jnz     1b

2:      mov     opprof_thread@gottpoff(%rip), %rdi
        mov     %fs:(%rdi), %rdi
        movzbl  OPPROF_HOOK_PHASE(%r11), %esi
        call    opprof_enter_phase

        mov     HOOK, %r11
        mov     INTEGER(0), %rdi
        mov     INTEGER(1), %rsi
        mov     INTEGER(2), %rdx
        mov     INTEGER(3), %rcx
        mov     INTEGER(4), %r8
        mov     INTEGER(5), %r9
        mov     INTEGER(6), %rax
        .irp    n, 0, 1, 2, 3, 4, 5, 6, 7
        movaps  VECTOR(\n), %xmm\n
        .endr
        call    *OPPROF_HOOK_TARGET(%r11)

        // A long double result stays on the x87 stack, which the code below never touches.
        mov     %rax, INTEGER(0)
        mov     %rdx, INTEGER(1)
        movaps  %xmm0, VECTOR(0)
        movaps  %xmm1, VECTOR(1)
        call    opprof_leave_phase
        mov     INTEGER(0), %rax
        mov     INTEGER(1), %rdx
        movaps  VECTOR(0), %xmm0
        movaps  VECTOR(1), %xmm1

        leave
        .cfi_def_cfa %rsp, 8
        ret
        .cfi_endproc
        .size   timed_call, . - timed_call

        .section .note.GNU-stack, "", @progbits
