// The Python functions that switch the recording. _native.pyi documents each.
#pragma once

struct _object;

namespace opprof {

int add_recording_functions(_object* module);

}  // namespace opprof
