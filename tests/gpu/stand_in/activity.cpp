// The stand-in's activity and callback API, which ends the process at any breach of CUPTI's rules.

#include <cupti.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <ctime>

#include "buffers.h"
#include "real_cupti.h"

namespace {

constexpr size_t kMostCalls = 2048;

std::atomic<CUpti_CallbackFunc> subscriber{nullptr};
std::atomic<CUpti_TimestampCallbackFunc> timestamp{nullptr};
std::atomic<uint64_t> kinds{0}, dropped{0};
std::atomic<bool> has_callback[2][kMostCalls], is_untraced[2][kMostCalls];
CUpti_ActivityThreadIdType thread_id_type = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
bool has_buffer_callbacks = false;

uint64_t bit(uint64_t kind) { return uint64_t{1} << kind; }

uint64_t now_ns() {
  timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return timestamp ? timestamp.load()() : now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

void notify(const Call& call, uint32_t correlation, CUpti_ApiCallbackSite site) {
  const CUpti_CallbackFunc callback = subscriber;
  if (callback == nullptr || !has_callback[call.is_driver][call.id]) return;
  cudaMemcpyAsync_v3020_params parameters{};
  parameters.kind = static_cast<cudaMemcpyKind>(call.copy_kind);
  CUpti_CallbackData data{};
  data.callbackSite = site;
  data.functionParams = &parameters;
  data.correlationId = correlation;
  callback(nullptr, call.is_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API,
           static_cast<CUpti_CallbackId>(call.id), &data);
}

void trace_call(const Call& call, uint32_t correlation) {
  CUpti_ActivityAPI record{};
  record.kind = call.is_driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME;
  record.cbid = static_cast<CUpti_CallbackId>(call.id);
  record.correlationId = correlation;
  const bool by_system = thread_id_type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
  record.threadId = static_cast<uint32_t>(by_system ? gettid() : pthread_self());
  record.start = now_ns();
  notify(call, correlation, CUPTI_API_ENTER);
  if (call.inner != nullptr) trace_call(*call.inner, correlation);
  if (call.blocks_ns != 0) usleep(static_cast<useconds_t>(call.blocks_ns / 1000));
  notify(call, correlation, CUPTI_API_EXIT);
  record.end = now_ns();
  if (kinds & bit(record.kind) && !is_untraced[call.is_driver][call.id]) {
    append_record(&record, sizeof record, 0);
  }
}

template <typename Record>
Record timed(const Work& work) {
  // Rounded, so that a clock that is CLOCK_MONOTONIC shifts nothing.
  const int64_t shift_ns =
      static_cast<int64_t>(now_ns() - monotonic_ns()) / 10'000'000'000 * 10'000'000'000;
  Record record{};
  record.kind = static_cast<CUpti_ActivityKind>(work.kind);
  record.start = work.start_ns != 0 ? work.start_ns + shift_ns : 0;
  record.end = work.start_ns != 0 ? work.end_ns + shift_ns : 0;
  record.deviceId = static_cast<uint32_t>(work.device);
  record.streamId = static_cast<uint32_t>(work.stream);
  record.correlationId = static_cast<uint32_t>(work.correlation);
  return record;
}

void trace_work(const Work& work) {
  const uint64_t ready_ns = work.end_ns + 1;
  if (!(kinds & bit(work.kind))) return;
  if (work.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    auto kernel = timed<CUpti_ActivityKernel10>(work);
    kernel.gridX = 4, kernel.gridY = 3, kernel.gridZ = 2;
    kernel.blockX = 128, kernel.blockY = 2, kernel.blockZ = 1;
    append_record(&kernel, sizeof kernel, ready_ns, work.name);
  } else if (work.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    auto copy = timed<CUpti_ActivityMemcpy6>(work);
    copy.bytes = work.bytes;
    copy.copyKind = static_cast<uint8_t>(work.variant);
    append_record(&copy, sizeof copy, ready_ns);
  } else if (work.kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
    auto copy = timed<CUpti_ActivityMemcpyPtoP4>(work);
    copy.bytes = work.bytes;
    copy.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
    copy.srcDeviceId = static_cast<uint32_t>(work.source);
    copy.dstDeviceId = static_cast<uint32_t>(work.destination);
    append_record(&copy, sizeof copy, ready_ns);
  } else if (work.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    auto memset = timed<CUpti_ActivityMemset4>(work);
    memset.bytes = work.bytes;
    append_record(&memset, sizeof memset, ready_ns);
  } else {
    CUpti_ActivityMemory4 memory{};
    memory.kind = CUPTI_ACTIVITY_KIND_MEMORY2;
    memory.memoryOperationType = static_cast<CUpti_ActivityMemoryOperationType>(work.variant);
    memory.memoryKind = static_cast<CUpti_ActivityMemoryKind>(work.source);
    memory.correlationId = static_cast<uint32_t>(work.correlation);
    memory.bytes = work.bytes;
    memory.timestamp = now_ns();
    memory.deviceId = static_cast<uint32_t>(work.device);
    append_record(&memory, sizeof memory, 0);
  }
}

constexpr Tracer kTracer{trace_call, trace_work};

CUptiResult switch_call(bool is_driver, CUpti_CallbackId id, uint8_t is_on) {
  stand_in_require_own_cuda();
  is_untraced[is_driver][id] = !is_on;
  return CUPTI_SUCCESS;
}

}  // namespace

extern "C" {

void stand_in_drop_records(uint64_t count) { dropped += count; }

void stand_in_write_invalid_record() {
  const CUpti_ActivityAPI record{};
  append_record(&record, sizeof record, 1);
}

bool stand_in_is_idle() { return subscriber == nullptr && kinds == 0; }

CUptiResult cuptiGetVersion(uint32_t* version) {
  stand_in_require_own_cuda();
  *version = static_cast<uint32_t>(setting("STAND_IN_CUPTI_VERSION", CUPTI_API_VERSION));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  return REAL(cuptiGetResultString)(result, text);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  return REAL(cuptiGetCallbackName)(domain, id, name);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void*) {
  static thread_local bool is_within = false;
  require(!is_within, "CUPTI is not called from within its own start");
  if (setting("STAND_IN_CUPTI_STARTS_CUDA")) is_within = true, cuInit(0), is_within = false;
  stand_in_require_own_cuda();
  if (const long error = setting("STAND_IN_SUBSCRIBE_ERROR"))
    return static_cast<CUptiResult>(error);
  CUpti_CallbackFunc none = nullptr;
  if (!subscriber.compare_exchange_strong(none, callback)) {
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(callback);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  stand_in_require_own_cuda();
  require(handle == reinterpret_cast<CUpti_SubscriberHandle>(subscriber.exchange(nullptr)),
          "only the subscriber unsubscribes");
  for (auto& domain : has_callback) std::fill(std::begin(domain), std::end(domain), false);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t is_on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  require(subscriber != nullptr, "callbacks need a subscriber");
  has_callback[domain == CUPTI_CB_DOMAIN_DRIVER_API][id] = is_on;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback) {
  stand_in_require_own_cuda();
  require(kinds == 0, "the clock is registered before any kind is enabled");
  timestamp = callback;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType* type) {
  *type = thread_id_type;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  require(kinds == 0 && thread_id_type == CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT,
          "the type of thread ids is chosen once, and first");
  thread_id_type = type;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  stand_in_require_own_cuda();
  set_buffer_callbacks(request, complete);
  has_buffer_callbacks = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  stand_in_require_own_cuda();
  require(kind != CUPTI_ACTIVITY_KIND_KERNEL, "kernels are not serialised");
  require(kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE, "the kernels of graphs are not hidden");
  require(has_buffer_callbacks, "buffer callbacks come before any kind");
  if (kind == setting("STAND_IN_REFUSED_KIND")) return CUPTI_ERROR_NOT_COMPATIBLE;
  if (kind == CUPTI_ACTIVITY_KIND_RUNTIME || kind == CUPTI_ACTIVITY_KIND_DRIVER) {
    auto& calls = is_untraced[kind == CUPTI_ACTIVITY_KIND_DRIVER];
    std::fill(std::begin(calls), std::end(calls), false);
  }
  kinds |= bit(kind);
  stand_in_set_tracer(&kTracer);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  stand_in_require_own_cuda();
  kinds &= ~bit(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t is_on) {
  return switch_call(false, id, is_on);
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t is_on) {
  return switch_call(true, id, is_on);
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  stand_in_require_own_cuda();
  const bool is_forced = flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
  require(!is_forced || kinds == 0, "a flush is forced only once every kind is off");
  flush_buffers(is_forced);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* count) {
  *count = dropped.exchange(0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t size, CUpti_Activity** record) {
  static const auto real = REAL(cuptiActivityGetNextRecord);
  static std::atomic<uint64_t> calls{0};
  static thread_local const uint8_t* finished = nullptr;
  require(*record == nullptr || buffer != finished, "walking stops at the end, or at a bad record");
  // Early on, and with a batch of records behind it.
  if (calls < 100 && (++calls == 2 || calls == 100)) {
    deliver_empty_buffer_elsewhere("no lock is held across a call into CUPTI");
  }
  const CUptiResult result = real(buffer, size, record);
  finished = result != CUPTI_SUCCESS ? buffer : nullptr;
  return result;
}

CUptiResult cuptiFinalize() {
  require(false, "CUPTI is never finalised");
  return CUPTI_SUCCESS;
}
}
