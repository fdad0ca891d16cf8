// What other tools in the process are doing with CUPTI, which serves one at a time.
// All but `tools_buffer_callback` need the collector's lock.
#pragma once

#include <cupti_activity.h>

#include <cstdint>

namespace opprof {

enum class Effect : uint8_t {
  kConfigures,
  kSubscribes,
  kSubscribesAnew,  // by the interface that keeps records for each subscriber
  kUnsubscribes,
  kRegistersBuffers,
  kEnables,
  kDisables,
  kStartsProfiler,
  kStopsProfiler,
  kFinalises,
};

struct ToolCall {
  Effect effect;
  void* library;               // the handle of the copy of libcupti that is called
  const uintptr_t* arguments;  // from the activity kind on, where the call has one
};

void note_tool_call_begins();
void note_tool_call_ends(const ToolCall& call, bool has_succeeded);

// For a tool whose start was not seen. The first lasts until it is seen to stop.
void presume_tool_is_tracing();
void presume_tool_is_subscribed();

// Whether tracing now would take another tool's records.
bool is_tool_busy();

// Tools pause between the calls of one start or stop, and often run several times in a row.
bool has_tool_called_lately();

// One that merely stays subscribed, as torch.profiler does for good, leaves tracing to others.
bool is_tool_subscribed();

// Whether one has set up our copy of libcupti and not finalised it, and whether one ever has.
bool is_cupti_set_up_by_tool();
bool has_tool_used_cupti();

// A tool may have registered its buffer callbacks once and for all.
void restore_tools_buffer_callbacks();

// For the buffers of its own that CUPTI still holds. Null if there is none.
CUpti_BuffersCallbackCompleteFunc tools_buffer_callback();

}  // namespace opprof
