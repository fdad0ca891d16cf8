// The ids of each kernel's operator type and node name. Looking both up by their text would cost
// more than all the rest of recording a node.
#pragma once

#include "adapters/onnxruntime/nodes.h"
#include "core/breakdowns.h"

namespace opprof::onnxruntime {

struct Labels {
  NameId op;
  BreakdownId module;
};

// Only while recording, and while the kernel runs.
Labels labels_of(const Layout& layout, uintptr_t kernel);

// Must be called before a kernel is freed: the next session's kernels get the same addresses.
void forget_labels(uintptr_t kernel);

}  // namespace opprof::onnxruntime
