// Finds the iterations of a thread's loop from the order of its parts, and counts them as steps.
//
// An iteration ends with the optimizer's update, so that accumulated batches make one step. With no
// optimizer it ends with the backward pass, and in inference it ends when the next batch is asked
// for. The next one begins at once, so that no time is lost between steps. What is not part of the
// loop, such as validation, is left out by starting the open iteration again.
//
// Each function takes the time from the thread's sums, which the caller has brought up to date.
#pragma once

#include "steps/parts.h"

namespace opprof {

void note_epoch_start(ThreadState& thread);
void note_epoch_end(ThreadState& thread);
void note_fetch(ThreadState& thread);

// Whether note_forward() needs to be told the model's mode.
bool needs_model_mode();

// The model is null for a layer that is none, such as a loss.
void note_forward(ThreadState& thread, const void* model, bool is_in_training_mode);
void note_backward_end(ThreadState& thread);

// Time a call of an optimizer, and bring the sums up to date themselves. `updated` identifies the
// optimizer if the call was its update, and is null if it only cleared the gradients.
PartTicket begin_optimizer_call(ThreadState& thread);
void end_optimizer_call(const PartTicket& ticket, const void* updated);

}  // namespace opprof
