// The agent's side of opprof.shapes().
#pragma once

#include <cstddef>

struct _object;

namespace opprof {

// Each shape is a tuple or a list. Nothing happens unless the innermost op is a chosen mark.
void set_shapes_of_mark(_object* const* shapes, size_t count);

}  // namespace opprof
