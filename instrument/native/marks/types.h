// opprof.op, phase, range and step: C types, at a quarter of a Python class's cost.
#pragma once

#include "marks/sink.h"

namespace opprof {

inline Switchboard* switchboard = nullptr;
inline StepSwitchboard* step_switchboard = nullptr;
inline TaskSwitchboard* task_switchboard = nullptr;

}  // namespace opprof
