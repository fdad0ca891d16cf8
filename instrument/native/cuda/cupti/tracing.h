// Switches CUPTI's activity tracing on and off. All of these need the collector's lock.
#pragma once

namespace opprof {

enum class Start {
  kStarted,
  kTaken,    // by a tool whose start the hooks did not see
  kRefused,  // a note says why
};

// Starts tracing, and leaves nothing enabled if that fails. `is_subscriber_idle` says that any tool
// that turns out to be subscribed is not tracing.
Start start_tracing(bool is_subscriber_idle);

// Fetches the complete records, without waiting for the GPU. Returns false if CUPTI has shut down,
// which ends the tracing.
bool flush_tracing();

// Stops tracing, and returns whether all work so far has its record. The caller ends the
// subscription.
bool stop_tracing();

}  // namespace opprof
