// opprof.op, phase, range and step: C types, at a quarter of a Python class's cost.
#pragma once

#include <Python.h>

#include "marks/sink.h"

namespace opprof {

// Finds the switchboards and adds the types. Returns -1 with a Python exception set.
int add_mark_types(PyObject* module);

inline Switchboard* switchboard = nullptr;
inline StepSwitchboard* step_switchboard = nullptr;
inline TaskSwitchboard* task_switchboard = nullptr;

}  // namespace opprof
