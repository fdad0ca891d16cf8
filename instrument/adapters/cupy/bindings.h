// The Python functions behind the CuPy adapter. _native.pyi documents each.
#pragma once

struct _object;

namespace opprof {

int add_cupy_functions(_object* module);

}  // namespace opprof
