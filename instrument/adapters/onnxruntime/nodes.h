// Finds the name and the operator type of the node that one of ONNX Runtime's kernels runs.
#pragma once

#include <cstdint>
#include <string_view>

namespace opprof::onnxruntime {

// In the order in which adapters/onnxruntime/__init__.py passes them.
struct Layout {
  uintptr_t vtables_start;
  uintptr_t vtables_end;
  uintptr_t context_of_a_run;  // the vtable of OpKernelContextInternal
  uintptr_t info_in_kernel;
  uintptr_t node_in_info;
  uintptr_t definition_in_info;
  uintptr_t name_in_node;
  uintptr_t type_in_node;  // not passed: it follows the name, whose size the self-test finds
};

inline uintptr_t word_at(uintptr_t address) { return *reinterpret_cast<const uintptr_t*>(address); }

inline uintptr_t node_of(const Layout& layout, uintptr_t kernel) {
  return word_at(word_at(kernel + layout.info_in_kernel) + layout.node_in_info);
}

// Both kinds of libstdc++'s std::string begin with a pointer to their text, which ends in a NUL.
inline std::string_view string_at(uintptr_t address) {
  return reinterpret_cast<const char*>(word_at(address));
}

// Checks the arguments of a call to Compute, and completes the layout. Reads nothing that could
// fault.
[[gnu::cold]] bool fits(Layout& layout, uintptr_t kernel, uintptr_t context);

}  // namespace opprof::onnxruntime
