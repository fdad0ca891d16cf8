// Records PyTorch's ops through its RecordFunction callbacks. No torch header is used: the layouts
// in callbacks.cpp are private to torch, and are relied on only after a self-test has confirmed
// them.
#pragma once

namespace opprof::torch {

void add_shape_callback();

// Between these two calls, the calling thread's ops go to probe_inputs() and are not recorded.
void begin_probe();
void end_probe();

}  // namespace opprof::torch
