// The code that opprof copies into a process to attach to it. It starts a thread, which runs two
// texts as Python. It is one page with no relocations, followed by the data that
// target/attach/stub.py fills in, in the order below.

        .set    data, entry + 4096
        .set    next, data
.macro  words names:vararg
        .irp    name, \names
        .set    \name, next
        .set    next, next + 8
        .endr
.endm
        words   state, failure, prelude, source, payload, payload_size
        words   __errno_location, pthread_sigmask, pthread_create, pthread_detach
        words   Py_IsInitialized, Py_AddPendingCall, PyInterpreterState_Main, PyThreadState_New
        words   PyEval_RestoreThread, PyDict_New, PyBytes_FromStringAndSize, PyDict_SetItemString
        words   PyRun_StringFlags, Py_DecRef, PyErr_Clear, PyThreadState_Clear
        words   PyThreadState_DeleteCurrent, PyGC_Disable, PyGC_Enable

        .set    FREE, 0
        .set    QUEUED, 1
        .set    STARTING, 2
        .set    RUNNING, 3
        .set    TRY_LATER, -1
        .set    RAISED, -2

        .set    SYS_munmap, 11
        .set    SYS_futex, 202
        .set    ERESTARTSYS, 512
        .set    FUTEX_WAIT_PRIVATE, 128
        .set    FUTEX_WAKE_PRIVATE, 129
        .set    SIG_SETMASK, 2
        .set    Py_file_input, 257

        .text

// entry(bool parked) runs on the main thread, wherever that was interrupted. Unless it was parked in
// a wait it may hold a lock of malloc or the loader, and so only asks Python to call `start` later.
entry:  push    %rbx
        push    %rbp
        push    %r12
        mov     %edi, %r12d
        call    *__errno_location(%rip)
        mov     %rax, %rbx
        mov     (%rbx), %ebp
        call    *Py_IsInitialized(%rip)
        test    %eax, %eax
        jz      2f
        test    %r12d, %r12d
        jz      1f
        call    start
        jmp     3f
1:      lea     start(%rip), %rdi
        xor     %esi, %esi
        call    *Py_AddPendingCall(%rip)
        test    %eax, %eax
        jz      3f
2:      mov     $QUEUED, %eax                   // unless a pending call has started the thread
        mov     $STARTING, %ecx
        lock cmpxchg %ecx, state(%rip)
        jne     3f
        movl    $TRY_LATER, failure(%rip)
        call    release
3:      mov     %ebp, (%rbx)
        pop     %r12
        pop     %rbp
        pop     %rbx
        ret

// Always returns 0. A pending call that comes after the thread was started otherwise does nothing.
        .set    OLD_MASK, 0
        .set    THREAD, 128
start:  endbr64
        sub     $136, %rsp
        mov     $QUEUED, %eax
        mov     $STARTING, %ecx
        lock cmpxchg %ecx, state(%rip)
        jne     2f
        mov     $SIG_SETMASK, %edi              // the thread must take none of the program's signals
        lea     all_signals(%rip), %rsi
        lea     OLD_MASK(%rsp), %rdx
        call    *pthread_sigmask(%rip)
        lea     THREAD(%rsp), %rdi
        xor     %esi, %esi
        lea     run(%rip), %rdx
        xor     %ecx, %ecx
        call    *pthread_create(%rip)
        test    %eax, %eax
        jz      3f
        mov     %eax, failure(%rip)
        call    release
        jmp     1f
3:      mov     THREAD(%rsp), %rdi
        call    *pthread_detach(%rip)
        // Python cannot begin to exit while its main thread is here. Once the new thread has its
        // state, an exit treats it like any daemon thread.
        mov     $SYS_futex, %eax
        lea     state(%rip), %rdi
        mov     $FUTEX_WAIT_PRIVATE, %esi
        mov     $STARTING, %edx
        lea     longest_wait(%rip), %r10
        syscall
1:      mov     $SIG_SETMASK, %edi
        lea     OLD_MASK(%rsp), %rsi
        xor     %edx, %edx
        call    *pthread_sigmask(%rip)
2:      xor     %eax, %eax
        add     $136, %rsp
        ret

// The thread: %rbx is its state, %rbp the texts' globals and %r12 the payload.
run:    endbr64
        push    %rbx
        push    %rbp
        push    %r12
        call    *Py_IsInitialized(%rip)
        test    %eax, %eax
        jz      2f
        call    *PyInterpreterState_Main(%rip)
        mov     %rax, %rdi
        call    *PyThreadState_New(%rip)
        mov     %rax, %rbx
        movl    $RUNNING, state(%rip)
        mov     $SYS_futex, %eax
        lea     state(%rip), %rdi
        mov     $FUTEX_WAKE_PRIVATE, %esi
        mov     $1, %edx
        syscall
        test    %rbx, %rbx
        jz      2f
        mov     %rbx, %rdi
        call    *PyEval_RestoreThread(%rip)

        call    *PyGC_Disable(%rip)             // until the prelude has paused the collector itself
        mov     %eax, %r12d
        call    *PyDict_New(%rip)
        mov     %rax, %rbp
        mov     prelude(%rip), %rdi
        call    run_text
        xchg    %eax, %r12d
        test    %eax, %eax
        jz      4f
        call    *PyGC_Enable(%rip)
4:      test    %r12d, %r12d                    // %r12 is null if the prelude has failed
        jz      1f

        mov     payload(%rip), %rdi
        mov     payload_size(%rip), %rsi
        call    *PyBytes_FromStringAndSize(%rip)
        mov     %rax, %r12
        test    %r12, %r12
        jz      1f
        mov     %rbp, %rdi
        lea     payload_name(%rip), %rsi
        mov     %r12, %rdx
        call    *PyDict_SetItemString(%rip)
        test    %eax, %eax
        jnz     1f
        mov     source(%rip), %rdi
        call    run_text
1:      call    *PyErr_Clear(%rip)
        mov     %r12, %rdi
        call    *Py_DecRef(%rip)                // accepts null
        mov     %rbp, %rdi
        call    *Py_DecRef(%rip)
        mov     %rbx, %rdi
        call    *PyThreadState_Clear(%rip)
        call    *PyThreadState_DeleteCurrent(%rip)

2:      call    release
        pop     %r12
        pop     %rbp
        pop     %rbx
        ret

// Unmaps the texts and the payload, which lie together, and leaves the stub to the next attach.
release:
        mov     $SYS_munmap, %eax
        mov     prelude(%rip), %rdi
        mov     payload(%rip), %rsi
        add     payload_size(%rip), %rsi
        sub     %rdi, %rsi
        syscall
        movl    $FREE, state(%rip)
        ret

// run_text(text) returns whether it ran to its end, with %rbp as its globals.
run_text:
        sub     $8, %rsp
        test    %rbp, %rbp
        jz      1f
        mov     $Py_file_input, %esi
        mov     %rbp, %rdx
        mov     %rbp, %rcx
        xor     %r8d, %r8d
        call    *PyRun_StringFlags(%rip)
        test    %rax, %rax
        jz      1f
        mov     %rax, %rdi
        call    *Py_DecRef(%rip)
        mov     $1, %eax
        jmp     2f
1:      movl    $RAISED, failure(%rip)
        xor     %eax, %eax
2:      add     $8, %rsp
        ret

        .p2align 3
longest_wait:
        .quad   0, 100000000
all_signals:                                    // pthread_sigmask leaves out the C library's own
        .fill   128, 1, 0xff
payload_name:
        .asciz  "PAYLOAD"

// The main thread resumes here if the pause has cut a read or a write short, with that call's
// registers set for the rest. target/attach/x86_64/transfers.py has put on the stack the call's
// number, the count so far, and the registers to return with.
        .org    entry + 2048
finish_transfer:
        syscall
        cmp     $-ERESTARTSYS, %rax             // recvmmsg keeps its interruption for the next call
        jne     1f
        mov     (%rsp), %rax
        jmp     finish_transfer
1:      test    %rax, %rax
        jns     2f
        xor     %eax, %eax                      // as in the kernel, a count wins over an error
2:      add     8(%rsp), %rax
        add     $16, %rsp
        .irp    register, rdi, rsi, rdx, r10, r8, r9
        pop     %\register
        .endr
        popfq
        pop     %rcx                            // where a system call leaves its return address
        pop     %rsp
        jmp     *%rcx

        .section .note.GNU-stack, "", @progbits
