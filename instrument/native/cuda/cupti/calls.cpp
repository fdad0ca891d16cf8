#include "cuda/cupti/calls.h"

#include <cupti.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "core/op_stack.h"
#include "core/segment.h"
#include "cuda/cupti/library.h"

namespace opprof {
namespace {

enum class Waits : uint8_t { kNever, kAlways, kUnlessWithinDevice, kIfToHost };

struct KnownCall {
  char name[46];  // empty unless it is traced
  Waits waits;
  CaptureEffect capture_effect;
  bool is_pitched;
};

constexpr uint32_t kMaxCalls = 1536;
constexpr CUpti_CallbackDomain kDomains[] = {CUPTI_CB_DOMAIN_RUNTIME_API,
                                             CUPTI_CB_DOMAIN_DRIVER_API};

KnownCall known_calls[2][kMaxCalls];
uint32_t call_counts[2];
bool has_waited = false;

bool has_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [name](std::string_view part) { return name.find(part) != name.npos; });
}

bool is_traced(std::string_view name) {
  return has_any(name, {"Launch", "Memcpy", "Memset", "Synchronize", "Malloc", "Free", "MemAlloc",
                        "MemCreate", "MemRelease"}) &&
         !has_any(name, {"Node"});
}

bool is_any(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

// An "asynchronous" copy to ordinary host memory is where `tensor.item()` really waits. A free is
// no wait: it can take seconds on an idle GPU, and a callback cannot tell whether the GPU is busy.
Waits waits_of(std::string_view name) {
  if (is_any(name, {"cudaMemcpy", "cudaMemcpy2D"})) return Waits::kUnlessWithinDevice;
  if (is_any(name, {"cudaMemcpyAsync", "cudaMemcpy2DAsync"})) return Waits::kIfToHost;
  const bool waits = name == "cuMemcpyHtoD" || has_any(name, {"Synchronize", "cuMemcpyDtoH"});
  return waits ? Waits::kAlways : Waits::kNever;
}

CaptureEffect capture_effect_of(std::string_view name) {
  if (has_any(name, {"BeginCapture"})) return CaptureEffect::kBegins;
  if (has_any(name, {"EndCapture"})) return CaptureEffect::kEnds;
  const bool is_device_wide = is_any(name, {"cudaDeviceSynchronize", "cuCtxSynchronize"});
  return is_device_wide ? CaptureEffect::kSynchronisesDevice : CaptureEffect::kNone;
}

// "cudaLaunchKernel_ptsz_v7000" becomes "cudaLaunchKernel".
std::string_view without_variant(std::string_view name) {
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  return {name.data(), std::min(name.find('_'), name.size())};
}

// With cudaMemcpyDefault only the driver knows the direction, and asking it from a callback could
// hang. The parameters of each asynchronous call begin as those of its plain form do.
bool would_wait(const KnownCall& call, const void* parameters) {
  static_assert(offsetof(cudaMemcpy_v3020_params, kind) ==
                offsetof(cudaMemcpyAsync_v3020_params, kind));
  static_assert(offsetof(cudaMemcpy2D_v3020_params, kind) ==
                offsetof(cudaMemcpy2DAsync_v3020_params, kind));
  if (call.waits == Waits::kNever || call.waits == Waits::kAlways) {
    return call.waits == Waits::kAlways;
  }
  const cudaMemcpyKind kind = call.is_pitched
                                  ? static_cast<const cudaMemcpy2D_v3020_params*>(parameters)->kind
                                  : static_cast<const cudaMemcpy_v3020_params*>(parameters)->kind;
  return kind == cudaMemcpyDeviceToHost ||
         (kind == cudaMemcpyHostToDevice && call.waits == Waits::kUnlessWithinDevice);
}

}  // namespace

void list_calls() {
  if (call_counts[0] != 0) return;
  const auto name_of = OPPROF_FIND(cuptiGetCallbackName);
  for (const bool is_driver : {false, true}) {
    for (uint32_t id = 1; id < kMaxCalls; ++id) {
      const char* full_name = nullptr;
      if (call_if_found(name_of, kDomains[is_driver], id, &full_name) || !full_name) continue;
      call_counts[is_driver] = id + 1;
      const std::string_view name = without_variant(full_name);
      KnownCall& call = known_calls[is_driver][id];
      call.capture_effect = capture_effect_of(name);
      if (is_traced(name)) {
        snprintf(call.name, sizeof call.name, "%.*s", static_cast<int>(name.size()), name.data());
        call.waits = waits_of(name);
        call.is_pitched = has_any(name, {"2D"});
      }
    }
  }
}

const char* name_of_traced_call(bool is_driver, uint32_t id) {
  const char* name = id < kMaxCalls ? known_calls[is_driver][id].name : "";
  return *name != 0 ? name : nullptr;
}

void stop_tracing_other_calls() {
  const decltype(&cuptiActivityEnableRuntimeApi) switches[] = {
      OPPROF_FIND(cuptiActivityEnableRuntimeApi), OPPROF_FIND(cuptiActivityEnableDriverApi)};
  for (const bool is_driver : {false, true}) {
    for (uint32_t id = 1; id < call_counts[is_driver]; ++id) {
      if (!name_of_traced_call(is_driver, id)) call_if_found(switches[is_driver], id, false);
    }
  }
}

void enable_call_callbacks(CUpti_SubscriberHandle subscriber) {
  for (const bool is_driver : {false, true}) {
    for (uint32_t id = 1; id < call_counts[is_driver]; ++id) {
      const KnownCall& call = known_calls[is_driver][id];
      if (call.waits == Waits::kNever && call.capture_effect == CaptureEffect::kNone) continue;
      OPPROF_CALL(cuptiEnableCallback, true, subscriber, kDomains[is_driver], id);
    }
  }
}

void on_waiting_call(bool is_driver, CUpti_CallbackId id, const CUpti_CallbackData& call) {
  if (id >= kMaxCalls || known_calls[is_driver][id].waits == Waits::kNever) return;
  const KnownCall& known = known_calls[is_driver][id];
  if (call.callbackSite == CUPTI_API_EXIT) publish(has_waited, true);
  ThreadState* thread = opprof_thread;
  if (thread == nullptr) return;
  const bool waits = call.callbackSite == CUPTI_API_ENTER && would_wait(known, call.functionParams);
  publish(segment->waits_for_gpu[thread->slot], waits);
  // A runtime call may contain a driver call, and an enter or exit callback may come without the
  // other.
  if (call.callbackSite == CUPTI_API_ENTER) {
    if (!waits || !is_armed(*thread, Phase::kWait)) return;
    thread->waiting_call = &known;
    enter_phase(*thread, Phase::kWait);
  } else if (thread->waiting_call == &known) {
    thread->waiting_call = nullptr;
    if (is_in_hooked_phase(*thread, Phase::kWait)) leave_phase(*thread);
  }
}

CaptureEffect capture_effect_of(bool is_driver, uint32_t id) {
  return id < kMaxCalls ? known_calls[is_driver][id].capture_effect : CaptureEffect::kNone;
}

bool has_waited_recently() { return __atomic_exchange_n(&has_waited, false, __ATOMIC_RELAXED); }

}  // namespace opprof
