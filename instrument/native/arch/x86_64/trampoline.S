// Trampoline N calls opprof_hooks[N].target with its own arguments, whatever their types, and
// returns its result. It keeps every argument and return register of the System V ABI. On the way
// in it changes only r10 and r11, which the dynamic linker's own stubs may clobber as well.
//
// Each trampoline has its own indirect branches, because a shared one would be mispredicted. In a
// phase's trampoline the common path is straight code, because a taken branch costs more than the
// work.

#include "hooks/trampolines.h"

#define OWN(field) opprof_hooks + OPPROF_HOOK_SIZE * index + field(%rip)

// The frame of a trampoline that uses the log.
#define PUSHED_RAX -8(%rbp)
#define PUSHED_RDX -16(%rbp)
#define ARMED_OUTSIDE -24(%rbp)
#define ARMED_INSIDE -32(%rbp)

// The frame of a trampoline that calls into C++.
#define HOOK -8(%rbp)
#define INTEGER(n) (-16 - 8 * n)(%rbp)
#define VECTOR(n) (-80 - 16 * n)(%rbp)
#define FRAME_BYTES 192

        .text

.macro  load_thread register
        mov     opprof_thread@gottpoff(%rip), \register
        mov     %fs:(\register), \register
.endm

.macro  open_frame
        push    %rbp
        .cfi_def_cfa_offset 16
        .cfi_offset %rbp, -16
        mov     %rsp, %rbp
        .cfi_def_cfa_register %rbp
.endm

.macro  close_frame
        leave
        .cfi_def_cfa %rsp, 8
        .cfi_restore %rbp
        ret
.endm

// Repeats eax bytes of the caller's stack arguments below this frame.
.macro  push_stack_arguments
9:      push    8(%rbp, %rax)
        push    (%rbp, %rax)
        sub     $16, %eax
        jnz     9b
.endm

// The thread is in r10 and the number of its changes in r11. Clobbers rax and rdx.
.macro  log_time
        rdtsc
        mov     %eax, OPPROF_TICKS(%r10, %r11, 8)
        mov     %edx, OPPROF_TICKS + 4(%r10, %r11, 8)
        inc     %r11d
        mov     %r11b, OPPROF_CHANGES(%r10)
.endm

// When its phase is not armed, the target is entered as if it were not hooked. Otherwise the
// change goes into the log of hooks/phase_log.h, or through C++ if that has no room.
.macro  phase_trampoline
        .cfi_startproc
        .cfi_personality 0x1b, opprof_unwind_phase  // 0x1b: a 32-bit offset from here
        load_thread %r10
        test    %r10, %r10
        jz      1f
        movzbl  OPPROF_ARMED_PHASES(%r10), %r11d
        test    %r11b, OWN(OPPROF_HOOK_PHASE_BIT)
        jnz     2f
1:      jmp     *OWN(OPPROF_HOOK_TARGET)
6:      lea     OWN(0), %r11
        jmp     phase_without_log

2:      movzbl  OPPROF_CHANGES(%r10), %r11d
        cmp     OPPROF_MAX_CHANGES(%r10), %r11b
        jae     6b
        open_frame
        push    %rax
        push    %rdx
        movzbl  OPPROF_ARMED_PHASES(%r10), %eax
        push    %rax
        movzbl  OWN(OPPROF_HOOK_PHASE_BIT), %eax
        mov     %al, OPPROF_ENTERED(%r10, %r11)
        xor     $OPPROF_ALL_PHASE_BITS, %al
        mov     %al, OPPROF_ARMED_PHASES(%r10)
        push    %rax
        log_time
        movzwl  OWN(OPPROF_HOOK_STACK_BYTES), %eax
        test    %eax, %eax
        jnz     4f
3:      mov     PUSHED_RAX, %rax
        mov     PUSHED_RDX, %rdx
        call    *OWN(OPPROF_HOOK_TARGET)

        load_thread %r10
        test    %r10, %r10
        jz      5f
        movzbl  OPPROF_CHANGES(%r10), %r11d
        cmp     OPPROF_MAX_CHANGES(%r10), %r11b
        jae     5f
        mov     ARMED_INSIDE, %ecx
        cmp     OPPROF_ARMED_PHASES(%r10), %cl
        jne     5f  // the function has left another op innermost
        movb    $0, OPPROF_ENTERED(%r10, %r11)
        mov     ARMED_OUTSIDE, %ecx
        mov     %cl, OPPROF_ARMED_PHASES(%r10)
        mov     %rax, %rsi
        mov     %rdx, %rdi
        log_time
        mov     %rsi, %rax
        mov     %rdi, %rdx
        .cfi_remember_state
        close_frame
        .cfi_restore_state

4:      push_stack_arguments
        jmp     3b
5:      lea     -FRAME_BYTES(%rbp), %rsp
        jmp     after_phase
        .cfi_endproc
.endm

.macro  op_trampoline
        .cfi_startproc
        .cfi_personality 0x1b, opprof_unwind_op
        lea     OWN(0), %r11
        load_thread %r10
        test    %r10, %r10
        jz      1f
        cmpb    $0, OPPROF_ARE_OPS_ARMED(%r10)
        jz      1f
        .cfi_remember_state
        call_between_halves op
        .cfi_restore_state
1:      jmp     *OPPROF_HOOK_TARGET(%r11)
        .cfi_endproc
.endm

// The hook is in r11.
.macro  call_between_halves kind
        open_frame
        call    before_\kind
        call    *OPPROF_HOOK_TARGET(%r11)
        jmp     after_\kind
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

        movzwl  OPPROF_HOOK_STACK_BYTES(%r11), %eax
        test    %eax, %eax
        jz      2f
        push_stack_arguments

2:      push    %r10  // the return address, and a word for alignment
        push    %r10
        load_thread %rdi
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
        close_frame
        .cfi_endproc
.endm

.macro  trampolines kind, count, bytes
        .p2align 6
        .globl  opprof_\kind\()_trampolines
        .hidden opprof_\kind\()_trampolines
        .type   opprof_\kind\()_trampolines, @function
opprof_\kind\()_trampolines:
        .set    end, 0
        .rept   \count
        \kind\()_trampoline
        .set    index, index + 1
        .set    end, end + \bytes
        .org    opprof_\kind\()_trampolines + end  // fails to assemble if one is too long
        .endr
        .size   opprof_\kind\()_trampolines, end
.endm

        .set    index, 0
        trampolines phase, OPPROF_MAX_PHASE_HOOKS, OPPROF_PHASE_TRAMPOLINE_BYTES
        trampolines op, (OPPROF_MAX_HOOKS - OPPROF_MAX_PHASE_HOOKS), OPPROF_OP_TRAMPOLINE_BYTES

phase_without_log:
        .cfi_startproc
        .cfi_personality 0x1b, opprof_unwind_phase
        call_between_halves phase
        .cfi_endproc

        halves  phase
        halves  op

        .section .note.GNU-stack, "", @progbits
