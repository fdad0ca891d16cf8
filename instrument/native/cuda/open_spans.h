// A launch belongs to the op and range around it, whose events are written only when they end. So
// that a reader need not wait for that, the collector reports those that are open.
#pragma once

namespace opprof {

// Ends with a horizon: any span that began before it is either in this report or in its thread's
// ring.
void report_open_spans();

}  // namespace opprof
