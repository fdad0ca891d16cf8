// Trampoline N calls opprof_hooks[N].target with its own arguments, whatever their types, and
// returns its result. It keeps every argument and return register of the System V ABI, and uses
// only r10 and r11, which the dynamic linker's own stubs may clobber as well.
//
// Each trampoline has indirect branches of its own: a shared one would be mispredicted.

#include "trampolines.h"

#define HOOK -8(%rbp)
#define INTEGER(n) (-16 - 8 * n)(%rbp)
#define VECTOR(n) (-80 - 16 * n)(%rbp)
#define FRAME_BYTES 192

        .text

// When its kind of hook is not armed, the target is entered as if it were not hooked.
.macro  trampoline kind
        .p2align 6
        .cfi_startproc
        .cfi_personality 0x1b, opprof_unwind_\kind  // 0x1b: a 32-bit offset from here
        lea     opprof_hooks + OPPROF_HOOK_SIZE * index(%rip), %r11
        mov     opprof_thread@gottpoff(%rip), %r10
        mov     %fs:(%r10), %r10
        test    %r10, %r10
        jz      1f
        movzbl  OPPROF_THREAD_ARMED_HOOKS(%r10), %r10d
        test    %r10b, OPPROF_HOOK_ARMED_BIT(%r11)
        jnz     2f
1:      jmp     *OPPROF_HOOK_TARGET(%r11)
2:      push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
        call    before_\kind
        call    *OPPROF_HOOK_TARGET(%r11)
        jmp     after_\kind
        .cfi_endproc
        .set    index, index + 1
        .org    opprof_trampolines + 64 * index  // fails to assemble if this one is too long
.endm

// Both halves run in the trampoline's frame.
.macro  in_trampoline_frame
        .p2align 4
        .cfi_startproc
        .cfi_def_cfa %rbp, 16
        .cfi_offset %rbp, -16
.endm

.macro  halves kind
        in_trampoline_frame
before_\kind:
        pop     %r10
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
        movzwl  OPPROF_HOOK_STACK_BYTES(%r11), %eax
        test    %eax, %eax
        jz      2f
1:      push    8(%rbp, %rax)
        push    (%rbp, %rax)
        sub     $16, %eax
        jnz     1b

2:      push    %r10  // the way back, and a word for alignment
        push    %r10
        mov     opprof_thread@gottpoff(%rip), %rdi
        mov     %fs:(%rdi), %rdi
        mov     %r11, %rsi
        call    opprof_enter_\kind
        pop     %r10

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
        ret
        .cfi_endproc

        // A long double result stays on the x87 stack, which the code below never touches.
        in_trampoline_frame
after_\kind:
        mov     %rax, INTEGER(0)
        mov     %rdx, INTEGER(1)
        movaps  %xmm0, VECTOR(0)
        movaps  %xmm1, VECTOR(1)
        call    opprof_leave_\kind
        mov     INTEGER(0), %rax
        mov     INTEGER(1), %rdx
        movaps  VECTOR(0), %xmm0
        movaps  VECTOR(1), %xmm1
        leave
        .cfi_def_cfa %rsp, 8
        .cfi_restore %rbp
        ret
        .cfi_endproc
.endm

        .p2align 6
        .globl  opprof_trampolines
        .hidden opprof_trampolines
        .type   opprof_trampolines, @function
opprof_trampolines:
        .set    index, 0
        .rept   OPPROF_MAX_PHASE_HOOKS
        trampoline phase
        .endr
        .rept   OPPROF_MAX_HOOKS - OPPROF_MAX_PHASE_HOOKS
        trampoline op
        .endr
        .size   opprof_trampolines, . - opprof_trampolines

        halves  phase
        halves  op

        .section .note.GNU-stack, "", @progbits
