// Switches CUPTI's activity tracing on and off. One thread at a time may be in these.
#pragma once

namespace opprof {

// Returns false, with nothing left on, after explaining why it cannot.
bool start_tracing();

// Fetches the records that are complete. It never waits for the GPU.
void flush_tracing();

// CUPTI stays loaded and initialised: finalising it is safe only with CUDA at rest.
void stop_tracing();

}  // namespace opprof
