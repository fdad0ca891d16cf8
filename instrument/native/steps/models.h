// Times the calls of outermost layers as the forward pass, and makes a step of each call of a
// model.
#pragma once

#include "base/vectorcall.h"
#include "steps/parts.h"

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
  PartTicket part;
  ThreadState* thread = nullptr;  // null unless it is a model's call, and the rest is set
  bool is_a_range;
  uint64_t series;
  Moment start;
  RangeTicket range;
};

ModelCall begin_model_call(ThreadState& thread, const LayerCall& call);

// Begins a run of a whole graph by a session or an executor, which counts as a model's call. The
// part is kOther if the graph may hold more than a forward pass. With no name, it is no range.
ModelCall begin_graph_run(ThreadState& thread, const void* runner, StepPart part,
                          std::string_view name = {});

void end_model_call(const ModelCall& call);

}  // namespace opprof
