// The collector's part of the Python module.
#pragma once

struct _object;

namespace opprof {

int add_gpu_functions(_object* module);

}  // namespace opprof
