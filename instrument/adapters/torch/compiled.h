// Rows for what torch's callbacks miss or do not name: generated kernels, compiled regions, and
// custom ops that are called directly.
#pragma once

#include <string_view>

#include "core/threads.h"

namespace opprof::torch {

// Returns the name of a compiled region's function in place of its number. Any other name is
// returned as it is.
std::string_view name_with_function(std::string_view name);

// Whether this op has begun in a wrapper already, which has handed it to the dispatcher after all.
bool has_begun_in_wrapper(ThreadState& thread, NameId name);

}  // namespace opprof::torch
