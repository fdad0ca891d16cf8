// Reads the shapes of a call's arrays from their fields, so that no Python code runs.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "call_sites/shapes.h"

namespace opprof::numpy {

// Adds an array, or a list or tuple that begins with one. Anything else is left out.
void add_argument(ShapeText& shape, PyObject* argument);

}  // namespace opprof::numpy
