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

// The subscriber must pass these to `on_waiting_call`, which times them as the op's wait phase.
void watch_waiting_calls(CUpti_SubscriberHandle subscriber);
void on_waiting_call(bool is_driver, CUpti_CallbackId id, const CUpti_CallbackData& call);

bool is_synchronisation(bool is_driver, uint32_t id);

// Whether one has returned since this was last asked.
bool has_waited_lately();

}  // namespace opprof
