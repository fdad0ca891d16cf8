// Describes the shapes and dtypes of a torch op's inputs. They are read from the tensors' own
// fields, because torch's accessors can throw or call into Python. adapters/torch/shapes.py finds
// the offsets.
#pragma once

#include <cstdint>

#include "core/threads.h"

namespace opprof::torch {

// `function` is the address of a RecordFunction during its start callbacks.
void read_shapes(ThreadState& thread, uintptr_t function);
void probe_inputs(uintptr_t function);

}  // namespace opprof::torch
