// Tracks what other tools in the process are doing with CUPTI, which serves one at a time. All
// functions but `tools_buffer_callback` need the collector's lock.
#pragma once

#include <cupti_activity.h>

#include <cstdint>

namespace opprof {

enum class Effect : uint8_t {
  kConfigures,
  kSubscribes,
  kSubscribesV2,  // cuptiSubscribe_v2, which keeps records for each subscriber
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

// Record a tool whose start was not seen. The first holds until the tool is seen to stop.
void assume_tool_is_tracing();
void assume_tool_is_subscribed();

// Returns whether tracing now would take another tool's records.
bool is_tool_busy();

// Returns whether a tool has called CUPTI within the last second. Tools pause between the calls of
// one start or stop, and often run several times in a row.
bool has_tool_called_recently();

// A tool that only stays subscribed, as torch.profiler does, does not prevent tracing.
bool is_tool_subscribed();

// The first is true while a tool has set up our copy of libcupti and has not finalised it. The
// second is true once any tool has used CUPTI.
bool is_cupti_set_up_by_tool();
bool has_tool_used_cupti();

// Registers a tool's buffer callbacks again, since the tool may have registered them only once.
void restore_tools_buffer_callbacks();

// Returns the tool's callback, for buffers of the tool's that CUPTI delivers late; or null.
CUpti_BuffersCallbackCompleteFunc tools_buffer_callback();

}  // namespace opprof
