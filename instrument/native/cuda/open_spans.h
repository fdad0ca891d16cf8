// Reports the ops and ranges that are still open. A launch belongs to those around it, but their
// events are written only when they end, and the sampler should not have to wait for that.
#pragma once

namespace opprof {

// The report ends with a watermark. Any span that began before that time is either in the report or
// in its thread's ring.
void report_open_spans();

}  // namespace opprof
