#include "steps/models.h"

#include <algorithm>

#include "base/memory_access.h"
#include "base/owned_object.h"
#include "steps/loops.h"
#include "steps/tokens.h"

namespace opprof {
namespace {

// The offset of tp_name in a type object. features/layers.py tests it.
constexpr uintptr_t kTypeName = 24;

// The bit of --sites in options.py.
constexpr uint64_t kSitesOption = 1;

// No model that generates is faster than this, and a faster one would feel a look at its input.
constexpr uint64_t kShortestTokenNs = 100'000;

std::string_view class_name(PyObject* object) {
  return read_at<const char*>(reinterpret_cast<uintptr_t>(Py_TYPE(object)) + kTypeName);
}

// Returns one of the object's own attributes, borrowed, or null. Unlike getattr, this can run no
// property or __getattr__ of the program's.
PyObject* own_attribute(PyObject* object, PyObject* name) {
  const OwnedObject attributes(PyObject_GenericGetDict(object, nullptr));
  if (attributes == nullptr) PyErr_Clear();
  return attributes != nullptr ? PyDict_GetItem(attributes, name) : nullptr;
}

// TorchScript keeps a model's parts where they cannot be seen, so only an empty dict counts.
bool has_none(PyObject* layer, PyObject* attribute) {
  PyObject* parts = own_attribute(layer, attribute);
  return parts != nullptr && PyDict_Check(parts) && PyDict_Size(parts) == 0;
}

bool is_named_as_loss(std::string_view name) {
  for (const std::string_view ending : {"Loss", "Criterion"}) {
    if (name.size() >= ending.size() && name.rfind(ending) == name.size() - ending.size()) {
      return true;
    }
  }
  return false;
}

// A single layer with weights is the model only until one with layers of its own has run.
bool is_model(StepState& state, const LayerCall& call) {
  static uint32_t epoch_with_model = 0;
  PyObject* layer = call.arguments[0];
  if (layer == state.known_model && Py_TYPE(layer) == state.known_model_type) return true;
  if (is_named_as_loss(class_name(layer))) return false;
  if (has_none(layer, call.children_attribute)) {
    return epoch_with_model != state.epoch && !has_none(layer, call.parameters_attribute);
  }
  epoch_with_model = state.epoch;
  state.known_model = layer;
  state.known_model_type = Py_TYPE(layer);
  return true;
}

// A wrapper such as torch.compile's has no mode of its own, so that of its first child counts.
bool is_in_training_mode(const LayerCall& call) {
  constexpr int kMostWrappers = 4;
  static PyObject* name = nullptr;
  if (name == nullptr) name = PyUnicode_InternFromString("training");
  PyObject* layer = call.arguments[0];
  for (int left = kMostWrappers; name != nullptr && left > 0; --left) {
    if (PyObject* mode = own_attribute(layer, name)) return mode != Py_False;
    PyObject* children = own_attribute(layer, call.children_attribute);
    Py_ssize_t position = 0;
    if (children == nullptr || !PyDict_Next(children, &position, nullptr, &layer)) break;
  }
  return true;
}

// Whether a model that is called now runs a forward pass of its own.
bool is_outermost(const ThreadState& thread) {
  // Backward calls layers again, to recompute what a checkpoint has not kept.
  auto is_framework_op = [](const OpFrame& frame) { return frame.role != OpRole::kMark; };
  if (thread.is_in_model ||
      std::any_of(thread.frames, thread.frames + thread.depth, is_framework_op)) {
    return false;
  }
  // The part is forward already while another greenlet is in a model.
  const StepPart part = thread.steps.part;
  return part == StepPart::kForward || can_enter(part, StepPart::kForward);
}

void begin_step(ThreadState& thread, ModelCall& call, std::string_view range_name) {
  thread.is_in_model = true;
  call.thread = &thread;
  call.start = thread.steps.sums;
  call.series = open_step(StepSource::kModel, call.start);
  thread.steps.sums.model_calls += 1;
  // A model's call must not replace the label of the program's own range.
  call.is_a_range = !range_name.empty() && step_source() != StepSource::kMark &&
                    current_range(thread) == kNoRange;
  if (call.is_a_range) call.range = begin_range(thread, range_name, RangeUse::kLabelsOps);
}

}  // namespace

ModelCall begin_model_call(ThreadState& thread, const LayerCall& call) {
  ModelCall model_call;
  StepState& state = step_state(thread);
  if (!is_outermost(thread)) return model_call;
  PyObject* layer = call.arguments[0];
  const bool is_a_model = is_model(state, call);
  const bool trains = is_a_model && needs_model_mode() && is_in_training_mode(call);
  const bool may_generate = is_a_model && !needs_model_mode() &&
                            (state.sums.model_calls == 0 || state.has_seen_prompt ||
                             state.last_model_call_ns > kShortestTokenNs);
  const bool is_decode = may_generate && is_decode_call(state, call);

  model_call.part = enter_part(thread, StepPart::kForward);
  if (!model_call.part.is_entered()) advance_to_now(thread);
  note_forward(thread, is_a_model ? layer : nullptr, trains);
  if (is_a_model) {
    const bool is_a_range = (load(segment->header.options) & kSitesOption) != 0;
    begin_step(thread, model_call, is_a_range ? class_name(layer) : std::string_view());
    state.sums.decode_calls += is_decode;
  }
  return model_call;
}

ModelCall begin_graph_run(ThreadState& thread, const void* runner, StepPart part,
                          std::string_view name) {
  ModelCall call;
  step_state(thread);
  if (!is_outermost(thread)) return call;
  if (part != StepPart::kOther) call.part = enter_part(thread, part);
  if (!call.part.is_entered()) advance_to_now(thread);
  note_forward(thread, runner, false);
  begin_step(thread, call, name);
  return call;
}

void end_model_call(const ModelCall& call) {
  if (call.thread != nullptr && call.is_a_range) end_range(call.range);
  const bool has_advanced = leave_part(call.part);
  ThreadState* thread = call.thread;
  if (thread == nullptr || thread != opprof_thread) return;
  thread->is_in_model = false;
  if (!is_counting(call.start.epoch)) return;
  const Moment& end = has_advanced ? thread->steps.sums : advance_to_now(*thread);
  thread->steps.last_model_call_ns = end.ns - call.start.ns;
  close_step(call.series, *thread, call.start, end);
}

}  // namespace opprof
