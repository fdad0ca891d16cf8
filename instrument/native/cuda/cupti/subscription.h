// The collector's subscription to CUPTI's callbacks. All of these need the collector's lock.
#pragma once

#include <cupti_result.h>

namespace opprof {

// Subscribes, or reuses a subscription that was only waiting to finalise CUPTI.
CUptiResult subscribe();

void unsubscribe();

bool is_subscribed();

// A program stays slower for as long as CUPTI is attached to the driver, and finalising detaches
// it. NVIDIA's header recommends doing that as a call into CUDA returns. Finalising can also
// invalidate a graph capture on any thread, so these only unsubscribe where it is not safe.

// Keeps the subscription until the program has synchronised its device, and finalises then.
void finalise_cupti_later();

// Finalises at once, for a tool with its own copy of libcupti, which cannot start while ours is
// attached.
void finalise_cupti_now();

// Returns whether CUPTI has finalised itself after a fatal error. Any further call would restart
// it.
bool has_cupti_failed();

// Resets the state without calling CUPTI, which has been finalised or belongs to the parent
// process.
void forget_subscription();

}  // namespace opprof
