// The collector's subscription to CUPTI's callbacks. All of these need the collector's turn.
#pragma once

#include <cupti_result.h>

namespace opprof {

// Also takes back a subscription that was only waiting to finalise CUPTI.
CUptiResult subscribe();

void unsubscribe();

// A program stays slower for as long as CUPTI is attached to the driver. Finalising it without
// synchronising is safe only as a call into CUDA returns, so the subscription stays until one of
// the program's own synchronisations does. Where it is not safe at all, these only unsubscribe.
void finalise_cupti_later();
void finalise_cupti_now();

// CUPTI finalises itself at a fatal error. Any further call would start it again.
bool has_cupti_failed();

// For when CUPTI has been finalised, or belongs to the parent of this process.
void forget_subscription();

}  // namespace opprof
