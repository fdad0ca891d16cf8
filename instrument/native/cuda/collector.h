// The GPU collector's life: waiting for the program to use CUDA, recording, and giving way.
// These can wait for CUPTI, so Python lets go of the GIL for them.
#pragma once

#include <string_view>

namespace opprof {

struct ToolCall;

// What Python can tell of tools that may have begun before the hooks in libcupti were in.
enum class EarlierTools { kUnknown, kIdle, kTracing };

// Starts at once if CUDA is in use. Otherwise it starts when the driver calls cuda/injection.cpp,
// if `driver_will_call`, or else when a thread of its own finds CUDA initialised.
void start_collector(std::string_view cupti_folders, bool driver_will_call, EarlierTools earlier);

// Brings the segment up to date with the work that has finished.
void flush_collector();

void stop_collector();

// These go around another tool's call into CUPTI. Recording pauses until that tool is done.
// The first returns false for the collector's own calls, which the second must not follow.
bool begin_tool_call(const ToolCall& call);
void end_tool_call(const ToolCall& call, bool has_succeeded);

// Whether the machine has an NVIDIA driver. It loads nothing.
bool has_driver();

}  // namespace opprof
