// Caches the ids of each kernel's operator type and node name. Looking both up by their text would
// cost more than all the rest of recording a node.
#pragma once

#include "adapters/onnxruntime/nodes.h"
#include "core/breakdowns.h"

namespace opprof::onnxruntime {

struct Labels {
  NameId op;
  BreakdownId module;
};

// Returns the kernel's ids. Call it only while recording, and while the kernel runs.
Labels labels_of(const Layout& layout, uintptr_t kernel);

// Call this before a kernel is freed, because the next session's kernels get the same addresses.
void forget_labels(uintptr_t kernel);

}  // namespace opprof::onnxruntime
