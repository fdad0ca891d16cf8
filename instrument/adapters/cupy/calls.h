// Hooks for CuPy's Cython functions. All of those take and return only pointers and integers, so
// one C signature forwards any of them, on every processor. The hooks run with the GIL held.
#pragma once

#include <cstdint>

struct _object;

namespace opprof::cupy {

// adapters/cupy/slots.py has the same numbers.
enum class Role : uint8_t {
  kOp,
  kOutermostOp,  // hidden directly within another CuPy op, which has a better name
  kInfershape,
  kCompute,
  kAlloc,
  kTracing,     // the ufuncs that it calls only describe a fused kernel, and are no ops
  kNewBlock,    // allocates a PooledMemory
  kNewPointer,  // allocates a MemoryPointer
  kFreeBlock,   // takes a PooledMemory
};

constexpr uint8_t kRoleCount = 9;

// Returns a hook for `target`, or null if all are in use. `name` is a str. `name_getter`, unless
// null, is the descriptor of the first argument's own name. Asking twice gives the same hook.
const void* make_hook(uintptr_t target, Role role, _object* name, _object* name_getter);

}  // namespace opprof::cupy
