// Describes the shapes and dtypes of a torch op's inputs. They are read from the tensors' own
// fields, because torch's accessors can throw or call into Python. adapters/torch/shapes.py finds
// the offsets.
#pragma once

#include <cstdint>

#include "core/threads.h"

namespace opprof::torch {

struct TensorSizes {
  const uint64_t* values;
  size_t count;  // 0 too where the sizes cannot be read
};

// `tensor` is the address of a TensorImpl.
TensorSizes sizes_of(uintptr_t tensor);

// `function` is the address of a RecordFunction during its start callbacks.
void read_shapes(ThreadState& thread, uintptr_t function);
void probe_inputs(uintptr_t function);

}  // namespace opprof::torch
