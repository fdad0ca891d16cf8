#include "cuda/cupti/captures.h"

#include "base/atomics.h"
#include "cuda/cupti/calls.h"

namespace opprof {
namespace {

// The runtime's and the driver's calls are counted separately, because CUPTI may or may not report
// the driver call inside a runtime call.
int open_captures[2];
int contexts = 0;
bool may_have_missed_a_capture = true;

// The runtime and the driver have the same numbers for the results that matter here.
CUresult result_of(const CUpti_CallbackData& call) {
  return *static_cast<const CUresult*>(call.functionReturnValue);
}

// The count stops at 0, since the capture may have begun before the subscription.
void count_capture_end(int& count) {
  int seen = load(count);
  while (seen > 0 && !replace(count, seen, seen - 1)) seen = load(count);
}

}  // namespace

void start_tracking_captures(int existing_contexts) {
  for (int& count : open_captures) publish(count, 0);
  publish(contexts, existing_contexts);
  publish(may_have_missed_a_capture, existing_contexts != 0);
}

void count_new_context() { __atomic_fetch_add(&contexts, 1, __ATOMIC_ACQ_REL); }

bool has_several_contexts() { return load(contexts) > 1; }

void on_capture_call(bool is_driver, CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const CaptureEffect effect = capture_effect_of(is_driver, id);
  int& count = open_captures[is_driver];
  if (call.callbackSite == CUPTI_API_ENTER) {
    if (effect == CaptureEffect::kBegins) __atomic_fetch_add(&count, 1, __ATOMIC_ACQ_REL);
  } else if (effect == CaptureEffect::kBegins) {
    if (result_of(call) != CUDA_SUCCESS) count_capture_end(count);
  } else if (effect == CaptureEffect::kEnds) {
    const CUresult result = result_of(call);
    if (result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
      count_capture_end(count);
    }
  } else if (has_synchronised_device(is_driver, id, call) && !has_several_contexts()) {
    publish(may_have_missed_a_capture, false);  // the call fails during a capture
  }
}

bool has_synchronised_device(bool is_driver, CUpti_CallbackId id, const CUpti_CallbackData& call) {
  return call.callbackSite == CUPTI_API_EXIT &&
         capture_effect_of(is_driver, id) == CaptureEffect::kSynchronisesDevice &&
         result_of(call) == CUDA_SUCCESS;
}

bool may_be_capturing() {
  return load(may_have_missed_a_capture) || load(open_captures[0]) + load(open_captures[1]) != 0;
}

}  // namespace opprof
