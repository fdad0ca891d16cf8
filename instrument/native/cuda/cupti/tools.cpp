#include "cuda/cupti/tools.h"

#include <bitset>

#include "base/atomics.h"
#include "base/clock.h"
#include "cuda/cupti/library.h"

namespace opprof {
namespace {

constexpr uint64_t kQuietNs = 1'000'000'000;
constexpr size_t kMaxKinds = 256;

// What tools have set up in CUPTI. Finalising undoes all of it.
struct Setup {
  void* library;
  void* subscribed_in;
  bool subscription_excludes_us, is_assumed_tracing, has_profiler;
  std::bitset<kMaxKinds> kinds;
} setup;

// A tool's buffer callbacks, and the copy of libcupti in which they are registered.
struct BufferCallbacks {
  void* library;
  CUpti_BuffersCallbackRequestFunc request;
  CUpti_BuffersCallbackCompleteFunc complete;
} buffer_callbacks;

int calls_in_progress = 0;
uint64_t last_call_ns = 0;
bool has_been_used = false;

void apply(const ToolCall& call) {
  const size_t kind = static_cast<uint32_t>(call.arguments[0]) % kMaxKinds;
  has_been_used = true;
  if (cupti_handle == nullptr || call.library == cupti_handle) setup.library = call.library;
  switch (call.effect) {
    case Effect::kConfigures:
      return;
    case Effect::kSubscribes:
    case Effect::kSubscribesV2:
      setup.subscribed_in = call.library;
      setup.subscription_excludes_us = call.effect == Effect::kSubscribesV2;
      return;
    case Effect::kUnsubscribes:
      if (setup.subscription_excludes_us) setup.kinds.reset();
      setup.subscribed_in = nullptr;
      setup.subscription_excludes_us = setup.is_assumed_tracing = false;
      return;
    case Effect::kRegistersBuffers:
      if (call.library != setup.library) return;
      buffer_callbacks.request =
          reinterpret_cast<CUpti_BuffersCallbackRequestFunc>(call.arguments[0]);
      publish(buffer_callbacks.complete,
              reinterpret_cast<CUpti_BuffersCallbackCompleteFunc>(call.arguments[1]));
      publish(buffer_callbacks.library, call.library);
      return;
    case Effect::kEnables:
    case Effect::kDisables:
      setup.kinds[kind] = call.effect == Effect::kEnables;
      setup.is_assumed_tracing = false;
      return;
    case Effect::kStartsProfiler:
    case Effect::kStopsProfiler:
      setup.has_profiler = call.effect == Effect::kStartsProfiler;
      return;
    case Effect::kFinalises:
      setup = {};
      publish(buffer_callbacks.library, nullptr);
      return;
  }
}

bool has_buffer_callbacks() {
  return cupti_handle != nullptr && load(buffer_callbacks.library) == cupti_handle;
}

}  // namespace

void note_tool_call_begins() { ++calls_in_progress; }

void note_tool_call_ends(const ToolCall& call, bool has_succeeded) {
  --calls_in_progress;
  last_call_ns = monotonic_ns();
  if (has_succeeded) apply(call);
}

void assume_tool_is_tracing() { has_been_used = setup.is_assumed_tracing = true; }

void assume_tool_is_subscribed() {
  has_been_used = true;
  setup.library = setup.subscribed_in = cupti_handle;
}

bool is_tool_busy() {
  const bool is_in_other_copy = is_tool_subscribed() && setup.subscribed_in != cupti_handle;
  return calls_in_progress > 0 || setup.kinds.any() || setup.is_assumed_tracing ||
         setup.has_profiler || setup.subscription_excludes_us || is_in_other_copy;
}

bool has_tool_called_recently() { return monotonic_ns() - last_call_ns < kQuietNs; }

bool is_tool_subscribed() { return setup.subscribed_in != nullptr; }

bool is_cupti_set_up_by_tool() { return setup.library == cupti_handle; }

bool has_tool_used_cupti() { return has_been_used; }

void restore_tools_buffer_callbacks() {
  if (!has_buffer_callbacks()) return;
  OPPROF_CALL(cuptiActivityRegisterCallbacks, buffer_callbacks.request, buffer_callbacks.complete);
}

CUpti_BuffersCallbackCompleteFunc tools_buffer_callback() {
  return has_buffer_callbacks() ? load(buffer_callbacks.complete) : nullptr;
}

}  // namespace opprof
