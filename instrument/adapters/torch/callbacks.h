// PyTorch's ops, through its RecordFunction callbacks. Built against no torch header: the layouts
// in adapters/torch/callbacks.cpp are private to torch, and are relied on only after self_test()
// has confirmed them.
#pragma once

#include <cstdint>

namespace opprof::torch {

// Addresses in libtorch_cpu.so, in the order in which adapters/torch/__init__.py passes them.
struct Functions {
  uintptr_t add_global_callback;
  uintptr_t add_thread_local_callback;
  uintptr_t remove_callback;
  uintptr_t step_callbacks_unless_empty;
  uintptr_t name;
  uintptr_t is_async;
  uintptr_t omp_ancestor_thread_num;  // 0 in a build without OpenMP
};

bool self_test(const Functions& functions);

void add_callbacks();
void add_shape_callback();
void remove_callbacks();

// Between these two, the calling thread's ops are not recorded, but shown to probe_inputs().
void begin_probe();
void end_probe();

// Stand-ins that spare hidden ops the cost of a callback while ours is the only one.
Functions stand_ins();

// Stands in for DispatchStubImpl::get_call_ptr, and answers with the kernel's trampoline.
const void* kernel_chooser(uintptr_t get_call_ptr);
void add_kernel(const void* kernel, const void* trampoline);

}  // namespace opprof::torch
