// Tells prefill from decoding by the number of tokens that a model is given.
#pragma once

#include "steps/models.h"

namespace opprof {

// Whether the call passes one token for each sequence, in a program that generates.
bool is_decode_call(StepState& state, const LayerCall& call);

}  // namespace opprof
