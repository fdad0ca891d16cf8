// Tracks whether any thread may be capturing a CUDA graph, in which case CUPTI must not be
// finalised. When in doubt, the answer is yes. Any thread may call these.
#pragma once

#include <cupti_callbacks.h>

namespace opprof {

// Starts afresh for a new subscription. A context that exists already may have a capture open.
void start_tracking_captures(int existing_contexts);

void count_new_context();

// With several contexts, synchronising one says nothing about captures in the others.
bool has_several_contexts();

// Takes every callback of a runtime or driver call.
void on_capture_call(bool is_driver, CUpti_CallbackId id, const CUpti_CallbackData& call);

// Returns whether this is the exit from a successful synchronisation of a whole device.
bool has_synchronised_device(bool is_driver, CUpti_CallbackId id, const CUpti_CallbackData& call);

bool may_be_capturing();

}  // namespace opprof
