// What the fake driver and the fake CUPTI share.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>

// Ends the process: real CUPTI would have hung, crashed, or given wrong records.
inline void require(bool condition, const char* rule) {
  if (condition) return;
  fprintf(stderr, "BREACH: %s\n", rule);
  _Exit(70);
}

inline uint64_t monotonic_ns() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<uint64_t>(now.tv_sec * 1'000'000'000 + now.tv_nsec);
}

inline long setting(const char* name, long otherwise = 0) {
  const char* value = getenv(name);
  return value != nullptr ? atol(value) : otherwise;
}

// tests/support/gpu/cuda.py has the same fields. Times are on CLOCK_MONOTONIC.
struct Work {
  uint64_t kind;  // a CUpti_ActivityKind
  uint64_t correlation, device, stream, start_ns, end_ns, bytes;
  uint64_t variant;  // a copy's kind, or a memory record's operation
  uint64_t source, destination;
  uint64_t graph, node;
  const char* name;
};

struct Call {
  uint64_t is_driver, id, blocks_ns, copy_kind;
  const Call* inner;
};

// CUPTI sets these once it is in use.
struct Tracer {
  void (*call)(const Call&, uint32_t correlation);
  void (*work)(const Work&);
  void (*context_created)();
};

extern "C" {
// The driver serves one copy of CUPTI at a time, until that is finalised and detaches.
bool fake_attach(const Tracer* tracer);
void fake_detach();

// For the calls that may allocate or wait.
void fake_require_no_capture_at_risk();
void fake_require_own_cuda();

bool fake_is_capturing();
}
