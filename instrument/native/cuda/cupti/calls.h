// The calls into CUDA's runtime and driver that launch work, wait for it, or capture graphs. Calls
// are recognised by name, so that those of a newer CUDA are recognised too.
#pragma once

#include <cupti_callbacks.h>

namespace opprof {

// Builds the table of calls from CUPTI's names, once.
void list_calls();

// Returns null for a call that is not traced.
const char* name_of_traced_call(bool is_driver, uint32_t id);

// Switches off the records of all other calls, which are many and slow the program. Call it after
// the activity kinds are enabled.
void stop_tracing_other_calls();

// Enables the callbacks of the calls that wait for the device or begin or end a capture.
void enable_call_callbacks(CUpti_SubscriberHandle subscriber);

// Times a call that waits for the device as its op's wait phase.
void on_waiting_call(bool is_driver, CUpti_CallbackId id, const CUpti_CallbackData& call);

enum class CaptureEffect : uint8_t { kNone, kBegins, kEnds, kSynchronisesDevice };

CaptureEffect capture_effect_of(bool is_driver, uint32_t id);

// Returns whether a waiting call has returned since this function was last called.
bool has_waited_recently();

}  // namespace opprof
