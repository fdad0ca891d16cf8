// The calls into CUDA's runtime and driver that matter: those that give the GPU work, and those
// that wait for it. They are told by name, so that the calls of a newer CUDA are known too.
#pragma once

#include <cupti_callbacks.h>

namespace opprof {

void list_calls();

// Null for a call that does not matter.
const char* name_of_traced_call(bool is_driver, uint32_t id);

// For after their kinds are enabled. The others outnumber them, and each record costs the program.
void stop_tracing_other_calls();

// Enables the callbacks of the calls that wait for the device or begin or end a capture.
void enable_call_callbacks(CUpti_SubscriberHandle subscriber);

// Times a call that waits for the device as its op's wait phase.
void on_waiting_call(bool is_driver, CUpti_CallbackId id, const CUpti_CallbackData& call);

enum class CaptureEffect : uint8_t { kNone, kBegins, kEnds, kSynchronisesDevice };

CaptureEffect capture_effect_of(bool is_driver, uint32_t id);

// Whether one has returned since this was last asked.
bool has_waited_lately();

}  // namespace opprof
