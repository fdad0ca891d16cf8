// Starts and stops the GPU collector, which waits for the program to use CUDA, records, and pauses
// for other tools. These functions can block in CUPTI, so Python releases the GIL for them.
#pragma once

#include <string_view>

namespace opprof {

struct ToolCall;

// What Python knows about tools that may have started before libcupti was hooked.
enum class EarlierTools { kUnknown, kIdle, kTracing };

// Starts recording at once if CUDA is in use. Otherwise recording starts when the driver calls
// cuda/injection.cpp (if `driver_will_call`), or when the collector's thread finds CUDA
// initialised.
void start_collector(std::string_view cupti_folders, bool driver_will_call, EarlierTools earlier);

// Brings the segment up to date with the work that has finished.
void flush_collector();

void stop_collector();

// Call these before and after another tool's call into CUPTI. Recording pauses until that tool is
// done. `begin_tool_call` returns false for the collector's own calls; skip `end_tool_call` then.
bool begin_tool_call(const ToolCall& call);
void end_tool_call(const ToolCall& call, bool has_succeeded);

// Returns whether the machine has an NVIDIA driver, without loading one.
bool has_driver();

}  // namespace opprof
