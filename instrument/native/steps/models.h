// Decides which calls of layers are calls of a model.
#pragma once

#include "base/vectorcall.h"
#include "core/steps.h"

namespace opprof {

// A call of a layer that is within no other layer's call.
struct LayerCall {
  PyObject* const* arguments;  // as in a vectorcall, with the layer first
  size_t count_and_flag;
  PyObject* keywords;
  PyObject* children_attribute;  // the names of the layer's dicts
  PyObject* parameters_attribute;
};

// What is kept from the beginning of such a call in order to end it. An empty one may be ended.
struct ModelCall {
  Step* step = nullptr;
};

ModelCall begin_model_call(ThreadState& thread, const LayerCall& call);
void end_model_call(const ModelCall& call);

}  // namespace opprof
