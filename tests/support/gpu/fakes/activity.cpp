// The fake's activity and callback API, which ends the process at any breach of CUPTI's rules.

#include <cupti.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <ctime>

#include "buffers.h"
#include "real_cupti.h"

void notify_of_resource(CUpti_CallbackId id, void* descriptor);

namespace {

constexpr size_t kMaxCalls = 2048;
constexpr size_t kOfResources = 2;  // the callbacks after the runtime's and the driver's

std::atomic<CUpti_CallbackFunc> subscriber{nullptr};
std::atomic<CUpti_TimestampCallbackFunc> timestamp{nullptr};
std::atomic<uint64_t> kinds{0}, dropped{0};
std::atomic<bool> has_callback[3][kMaxCalls], is_untraced[2][kMaxCalls];
CUpti_ActivityThreadIdType thread_id_type = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
std::atomic<bool> has_buffer_callbacks{false}, reports_fatal_errors{false};
std::atomic<int> sessions{0}, clock_registrations{0}, corrupt_kernels{0};
thread_local bool is_in_exit_callback = false;

uint64_t bit(uint64_t kind) { return uint64_t{1} << kind; }

uint32_t version() { return setting("FAKE_CUPTI_VERSION", CUPTI_API_VERSION); }

uint64_t realtime_ns() {
  timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

uint64_t now() { return timestamp ? timestamp.load()() : realtime_ns(); }

// What CUPTI finds by interpolation. Clocks here run at a whole multiple of CLOCK_MONOTONIC's rate.
struct Scale {
  uint64_t rate, offset;

  static Scale of(uint64_t (*clock)()) {
    Scale best{};
    uint64_t shortest_ns = UINT64_MAX;
    for (int reading = 0; reading < 20; ++reading) {
      const uint64_t before_ns = monotonic_ns(), ticks = clock(), after_ns = monotonic_ns();
      const uint64_t rate =
          clock == realtime_ns ? 1 : std::max<uint64_t>((ticks + before_ns / 2) / before_ns, 1);
      if (after_ns - before_ns >= shortest_ns) continue;
      shortest_ns = after_ns - before_ns;
      best = {rate, ticks - rate * (before_ns + shortest_ns / 2)};
    }
    return best;
  }

  uint64_t operator()(uint64_t time_ns) const { return time_ns * rate + offset; }
};

const Scale default_scale = Scale::of(realtime_ns);
Scale present_scale = default_scale;

// Users have seen device work stay on the default clock if another is given once CUDA runs, and a
// first kernel do so after each further registration.
Scale scale_of_work() {
  const bool is_corrupt = corrupt_kernels > 0 && corrupt_kernels-- > 0;
  return is_corrupt || setting("FAKE_KEEPS_DEFAULT_CLOCK") ? default_scale : present_scale;
}

// CUPTI 13.0 and 13.1.0 do this to the launches of graphs in every session but the first.
uint64_t correlation_of(const Work& work) {
  const bool is_affected = version() >= 130000 && version() <= 130100 && sessions > 1;
  return work.correlation - (work.graph != 0 && is_affected);
}

void notify(const Call& call, uint32_t correlation, CUpti_ApiCallbackSite site) {
  const CUpti_CallbackFunc callback = subscriber;
  if (callback == nullptr || !has_callback[call.is_driver][call.id]) return;
  cudaMemcpyAsync_v3020_params linear{};
  cudaMemcpy2D_v3020_params pitched{};
  linear.kind = pitched.kind = static_cast<cudaMemcpyKind>(call.copy_kind);
  const bool is_pitched = call.id == CUPTI_RUNTIME_TRACE_CBID_cudaMemcpy2D_v3020;
  CUpti_CallbackData data{};
  data.callbackSite = site;
  data.functionParams = is_pitched ? static_cast<void*>(&pitched) : &linear;
  data.correlationId = correlation;
  const bool is_refused = !call.is_driver && fake_is_capturing() &&
                          call.id == CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020;
  cudaError_t result = is_refused ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
  if (site == CUPTI_API_EXIT) data.functionReturnValue = &result;
  is_in_exit_callback = site == CUPTI_API_EXIT;
  callback(nullptr, call.is_driver ? CUPTI_CB_DOMAIN_DRIVER_API : CUPTI_CB_DOMAIN_RUNTIME_API,
           static_cast<CUpti_CallbackId>(call.id), &data);
  is_in_exit_callback = false;
}

void trace_call(const Call& call, uint32_t correlation) {
  CUpti_ActivityAPI record{};
  record.kind = call.is_driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME;
  record.cbid = static_cast<CUpti_CallbackId>(call.id);
  record.correlationId = correlation;
  const bool by_system = thread_id_type == CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM;
  record.threadId = static_cast<uint32_t>(by_system ? gettid() : pthread_self());
  record.start = now();
  notify(call, correlation, CUPTI_API_ENTER);
  if (call.inner != nullptr) {
    trace_call(*call.inner, correlation);  // which does the blocking
  } else if (call.blocks_ns != 0) {
    usleep(static_cast<useconds_t>(call.blocks_ns / 1000));
  }
  notify(call, correlation, CUPTI_API_EXIT);
  record.end = now();
  if (kinds & bit(record.kind) && !is_untraced[call.is_driver][call.id]) {
    append_record(&record, sizeof record, 0);
  }
}

template <typename Record>
Record timed(const Work& work) {
  const Scale scale = scale_of_work();
  Record record{};
  record.kind = static_cast<CUpti_ActivityKind>(work.kind);
  record.start = work.start_ns != 0 ? scale(work.start_ns) : 0;
  record.end = work.start_ns != 0 ? scale(work.end_ns) : 0;
  record.deviceId = static_cast<uint32_t>(work.device);
  record.streamId = static_cast<uint32_t>(work.stream);
  record.correlationId = static_cast<uint32_t>(correlation_of(work));
  record.graphId = static_cast<uint32_t>(work.graph);
  record.graphNodeId = work.node;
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
    copy.srcKind = static_cast<uint8_t>(work.source);
    copy.dstKind = static_cast<uint8_t>(work.destination);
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
    memory.timestamp = now();
    memory.deviceId = static_cast<uint32_t>(work.device);
    append_record(&memory, sizeof memory, 0);
  }
}

void trace_new_context() { notify_of_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, nullptr); }

constexpr Tracer kTracer{trace_call, trace_work, trace_new_context};

CUptiResult switch_call(bool is_driver, CUpti_CallbackId id, uint8_t is_on) {
  fake_require_own_cuda();
  if (version() < 23) return CUPTI_ERROR_UNKNOWN;  // before CUDA 12.5 there is no such function
  is_untraced[is_driver][id] = !is_on;
  return CUPTI_SUCCESS;
}

void drop_subscriber() {
  subscriber = nullptr;
  reports_fatal_errors = false;
  for (auto& domain : has_callback) std::fill(std::begin(domain), std::end(domain), false);
}

void finalise() {
  kinds = 0;
  has_buffer_callbacks = false;
  drop_subscriber();
  abandon_buffers();
  timestamp = nullptr;
  present_scale = default_scale;
  thread_id_type = CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT;
  fake_detach();
}

}  // namespace

void notify_of_resource(CUpti_CallbackId id, void* descriptor) {
  CUpti_ResourceData data{};
  data.resourceDescriptor = descriptor;
  const CUpti_CallbackFunc callback = subscriber;
  if (callback && has_callback[kOfResources][id]) {
    callback(nullptr, CUPTI_CB_DOMAIN_RESOURCE, id, &data);
  }
}

uint64_t on_cuptis_clock(uint64_t time_ns) { return present_scale(time_ns); }

extern "C" {

void fake_drop_records(uint64_t count) { dropped += count; }

void fake_write_invalid_record() {
  const CUpti_ActivityAPI record{};
  append_record(&record, sizeof record, 1);
}

int fake_is_tracing() { return kinds != 0; }

void fake_fail() {
  CUpti_StateData state{};
  state.notification = {CUPTI_ERROR_OUT_OF_MEMORY, "no memory for a device buffer"};
  if (reports_fatal_errors) {
    subscriber.load()(nullptr, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
  }
  finalise();
}

CUptiResult cuptiGetTimestamp(uint64_t* ticks) {
  *ticks = now();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t* found) {
  fake_require_own_cuda();
  *found = version();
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
  if (setting("FAKE_CUPTI_STARTS_CUDA")) is_within = true, cuInit(0), is_within = false;
  fake_require_own_cuda();
  if (const long error = setting("FAKE_SUBSCRIBE_ERROR")) return static_cast<CUptiResult>(error);
  fake_require_no_capture_at_risk();
  CUpti_CallbackFunc none = nullptr;
  if (!fake_attach(&kTracer) || !subscriber.compare_exchange_strong(none, callback)) {
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  *handle = reinterpret_cast<CUpti_SubscriberHandle>(callback);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  fake_require_own_cuda();
  require(handle == reinterpret_cast<CUpti_SubscriberHandle>(subscriber.load()),
          "only the subscriber unsubscribes");
  drop_subscriber();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t is_on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  require(subscriber != nullptr, "callbacks need a subscriber");
  if (domain == CUPTI_CB_DOMAIN_STATE) {
    if (version() < 22) return CUPTI_ERROR_INVALID_PARAMETER;  // before CUDA 12.4
    reports_fatal_errors = is_on;
    return CUPTI_SUCCESS;
  }
  const bool is_resource = domain == CUPTI_CB_DOMAIN_RESOURCE;
  has_callback[is_resource ? kOfResources : domain == CUPTI_CB_DOMAIN_DRIVER_API][id] = is_on;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback) {
  fake_require_own_cuda();
  require(kinds == 0, "the clock is registered before any kind is enabled");
  timestamp = callback;
  present_scale = Scale::of(callback);
  if (clock_registrations++ > 0) corrupt_kernels = 1;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t* size, void*) {
  const bool is_known = attribute == CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT;
  return is_known && *size == sizeof(size_t) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetThreadIdType(CUpti_ActivityThreadIdType* type) {
  *type = thread_id_type;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) {
  require(kinds == 0, "the type of thread ids does not change during a session");
  thread_id_type = type;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  fake_require_own_cuda();
  set_buffer_callbacks(request, complete);
  has_buffer_callbacks = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  fake_require_own_cuda();
  require(kind != CUPTI_ACTIVITY_KIND_KERNEL, "kernels are not serialised");
  require(kind != CUPTI_ACTIVITY_KIND_GRAPH_TRACE, "the kernels of graphs are not hidden");
  require(has_buffer_callbacks, "buffer callbacks come before any kind");
  if (kind == setting("FAKE_REFUSED_KIND")) return CUPTI_ERROR_NOT_COMPATIBLE;
  if (kind == CUPTI_ACTIVITY_KIND_RUNTIME || kind == CUPTI_ACTIVITY_KIND_DRIVER) {
    auto& calls = is_untraced[kind == CUPTI_ACTIVITY_KIND_DRIVER];
    std::fill(std::begin(calls), std::end(calls), false);
  }
  fake_require_no_capture_at_risk();
  if (!fake_attach(&kTracer)) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  sessions += kinds.fetch_or(bit(kind)) == 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  fake_require_own_cuda();
  fake_require_no_capture_at_risk();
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
  fake_require_own_cuda();
  fake_require_no_capture_at_risk();
  if (!has_buffer_callbacks) return CUPTI_ERROR_INVALID_OPERATION;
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
  require(is_in_exit_callback || setting("FAKE_TOOL_SYNCHRONISES"),
          "CUPTI is finalised only as a call returns, or with CUDA at rest");
  require(version() >= 24 || sessions == 0, "before CUDA 12.6, finalising crashes with graphs");
  require(!fake_is_capturing(), "CUPTI is not finalised during a capture");
  finalise();
  return CUPTI_SUCCESS;
}
}
