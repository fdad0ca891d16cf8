// PyTorch's ops, through its RecordFunction callbacks. Built against no torch header: the layouts
// in adapters/torch/callbacks.cpp are private to torch, and are relied on only after self_test()
// has confirmed them.
#pragma once

namespace opprof::torch {

void add_shape_callback();

// Between these two, the calling thread's ops are not recorded, but shown to probe_inputs().
void begin_probe();
void end_probe();

}  // namespace opprof::torch
