// Switches CUPTI's activity tracing on and off. All of these need the collector's lock.
#pragma once

namespace opprof {

enum class Start {
  kStarted,
  kTaken,    // by a tool whose start the hooks have not seen
  kRefused,  // a note says why
};

// Leaves nothing on unless it starts. If `is_subscriber_idle`, a tool that turns out to be
// subscribed is known not to be tracing.
Start start_tracing(bool is_subscriber_idle);

// Fetches the records that are complete. It never waits for the GPU.
// Returns false if CUPTI has shut down, which ends the tracing.
bool flush_tracing();

// Returns whether all work so far has its record. The subscription stays, for the caller to end.
bool stop_tracing();

}  // namespace opprof
