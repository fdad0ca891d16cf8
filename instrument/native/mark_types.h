// opprof.op, opprof.phase and opprof.range: C types, at a quarter of a Python class's cost.
#pragma once

#include <Python.h>

#include "mark_sink.h"

namespace opprof {

// Finds the switchboard and adds the three types. Returns -1 with a Python exception set.
int add_mark_types(PyObject* module);

inline Switchboard* switchboard = nullptr;

}  // namespace opprof
