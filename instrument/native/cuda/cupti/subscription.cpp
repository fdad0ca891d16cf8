#include "cuda/cupti/subscription.h"

#include <cupti.h>

#include <cstdlib>
#include <cstring>

#include "base/atomics.h"
#include "base/clock.h"
#include "cuda/collector_lock.h"
#include "cuda/cupti/calls.h"
#include "cuda/cupti/captures.h"
#include "cuda/cupti/hooks.h"
#include "cuda/cupti/library.h"
#include "cuda/cupti/tools.h"
#include "cuda/graph_nodes.h"
#include "cuda/notes.h"

namespace opprof {
namespace {

// The API version of CUDA 12.6. Earlier versions crash after finalising if the program uses graphs.
constexpr uint32_t kOldestToFinalise = 24;

// The delay keeps a loop of short profile() blocks from restarting CUPTI for each.
constexpr uint64_t kDelayNs = 1'000'000'000;

CUpti_SubscriberHandle subscriber = nullptr;
uint64_t finalise_from_ns = 0;  // 0 unless the subscription is only waiting to finalise
bool has_failed = false;
thread_local bool is_finalising_here = false, is_in_runtime_call = false;

bool may_finalise() {
  const char* wanted = getenv("TEARDOWN_CUPTI");  // torch sets it to 0 where it knows of a risk
  return subscriber != nullptr && !has_cupti_failed() && cupti_version >= kOldestToFinalise &&
         !is_cupti_set_up_by_tool() && (wanted == nullptr || strcmp(wanted, "0") != 0);
}

void finalise() {
  unsubscribe();
  if (const auto function = OPPROF_FIND(cuptiFinalize)) function();
}

// Finalises as a successful synchronisation of the whole device returns. CUDA fails such a call
// during a capture, so a correct program has no capture open on that device, and begins none on
// another thread before the call has returned.
void finalise_if_due(bool is_driver, CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const bool is_exit = call.callbackSite == CUPTI_API_EXIT;
  if (!is_driver) is_in_runtime_call = !is_exit;
  if (!is_exit || is_in_runtime_call || !has_synchronised_device(is_driver, id, call)) return;
  if (monotonic_ns() < load(finalise_from_ns) || may_be_capturing()) return;
  {
    const CollectorLock lock(0);
    if (!lock || finalise_from_ns == 0) return;
    // The program may have set TEARDOWN_CUPTI or used another device since the recording ended.
    if (may_finalise() && !has_several_contexts()) finalise();
    unsubscribe();
  }
  unhook_dlsym();
}

void on_fatal_error(const CUpti_StateData& state) {
  const char* message = state.notification.message;
  if (load(finalise_from_ns) == 0) {
    note("gpu_failure", "%s", message != nullptr ? message : "no reason given");
  }
  publish(has_failed, true);
}

void on_callback(void*, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR) {
    return on_fatal_error(*static_cast<const CUpti_StateData*>(data));
  }
  if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) return count_new_context();
    return on_graph_resource(id, *static_cast<const CUpti_ResourceData*>(data));
  }
  const bool is_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API;
  if (!is_driver && domain != CUPTI_CB_DOMAIN_RUNTIME_API) return;
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  const bool is_exit = call.callbackSite == CUPTI_API_EXIT;
  const bool is_finalising_pending = load(finalise_from_ns) != 0;
  on_capture_call(is_driver, id, call);
  if (is_exit || !is_finalising_pending) on_waiting_call(is_driver, id, call);
  if (!is_finalising_pending) return;
  if (!is_finalising_here) {
    finalise_if_due(is_driver, id, call);
  } else if (is_exit) {
    finalise();
  }
}

}  // namespace

CUptiResult subscribe() {
  if (has_cupti_failed()) forget_subscription();
  publish(finalise_from_ns, 0);
  if (subscriber != nullptr) return CUPTI_SUCCESS;
  CUpti_SubscriberHandle handle = nullptr;
  if (const auto error = OPPROF_CALL(cuptiSubscribe, &handle, on_callback, nullptr)) return error;
  subscriber = handle;
  // Versions without this domain return an error. With those, a failure shows at the next flush.
  OPPROF_CALL(cuptiEnableCallback, true, subscriber, CUPTI_CB_DOMAIN_STATE,
              CUPTI_CBID_STATE_FATAL_ERROR);
  OPPROF_CALL(cuptiEnableCallback, true, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
              CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
  enable_call_callbacks(subscriber);
  watch_graph_nodes(subscriber);
  return CUPTI_SUCCESS;
}

void unsubscribe() {
  if (subscriber != nullptr && !has_cupti_failed()) OPPROF_CALL(cuptiUnsubscribe, subscriber);
  forget_subscription();
}

bool is_subscribed() { return subscriber != nullptr; }

void finalise_cupti_later() {
  if (!may_finalise() || has_several_contexts()) return unsubscribe();
  publish(finalise_from_ns, monotonic_ns() + kDelayNs);
}

void finalise_cupti_now() {
  if (may_finalise() && !may_be_capturing()) {
    publish(finalise_from_ns, monotonic_ns());
    OPPROF_CALL(cuptiEnableCallback, true, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent);
    CUcontext context = nullptr;
    is_finalising_here = true;
    OPPROF_CALL(cuCtxGetCurrent, &context);
    is_finalising_here = false;
  }
  unsubscribe();
}

bool has_cupti_failed() { return load(has_failed); }

void forget_subscription() {
  subscriber = nullptr;
  publish(finalise_from_ns, 0);
  publish(has_failed, false);
}

}  // namespace opprof
