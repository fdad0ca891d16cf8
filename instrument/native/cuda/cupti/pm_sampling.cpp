#include "cuda/cupti/pm_sampling.h"

#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>

#include <cstdlib>
#include <iterator>

#include "core/recording.h"
#include "cuda/cupti/clock.h"
#include "cuda/cupti/library.h"
#include "cuda/notes.h"
#include "cuda/ring.h"

namespace opprof {
namespace {

// The metrics are in the order of the layout's GpuCounter. Sampling allows one pass, into which few
// sets of metrics fit.
const char* metrics[] = {
    "sm__cycles_active.avg.pct_of_peak_sustained_elapsed",
    "sm__pipe_tensor_cycles_active_realtime.avg.pct_of_peak_sustained_elapsed",
    "dram__throughput.avg.pct_of_peak_sustained_elapsed",
};
constexpr size_t kMetricCount = std::size(metrics);
constexpr uint64_t kInterval = 10'000'000;  // ns, or cycles on the GA100, which cannot count time
constexpr size_t kHardwareBufferBytes = 8 << 20;
constexpr uint32_t kSamplesInImage = 256;
constexpr int kMaxImagesAtOnce = 8;
constexpr uint64_t kMaxUntimedInARow = 50;

// CUPTI does not count initialisations, and crashes if it is deinitialised twice.
bool is_profiler_initialised = false;

// Declares a parameter struct. Its size covers the fields that our headers know, which newer
// libraries accept.
#define OPPROF_PARAMETERS(type, name) \
  type name{};                        \
  name.structSize = type##_STRUCT_SIZE

struct Bytes {
  uint8_t* data;
  size_t size;

  uint8_t* allocate(size_t bytes) { return data = static_cast<uint8_t*>(calloc(size = bytes, 1)); }
};

class Sampler {
 public:
  bool is_running() const { return is_running_; }

  // Each step leaves `result_` set if it fails.
  void start(size_t device) {
    device_ = device;
    is_running_ = identify_chip() && choose_metrics() && build_config() && configure() &&
                  create_image() && begin();
    if (is_running_) return;
    explain_failure();
    stop();
  }

  void collect() {
    for (int image = 0; image < kMaxImagesAtOnce; ++image) {
      OPPROF_PARAMETERS(CUpti_PmSampling_DecodeData_Params, decoding);
      decoding.pPmSamplingObject = sampling_;
      decoding.pCounterDataImage = image_.data;
      decoding.counterDataImageSize = image_.size;
      if (!succeeds(OPPROF_CALL(cuptiPmSamplingDecodeData, &decoding)) || !read_image() ||
          !clear_image()) {
        explain_failure();
        return stop();
      }
      if (decoding.decodeStopReason != CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL)
        break;
    }
  }

  void stop() {
    if (is_running_) {
      OPPROF_PARAMETERS(CUpti_PmSampling_Stop_Params, stopping);
      stopping.pPmSamplingObject = sampling_;
      OPPROF_CALL(cuptiPmSamplingStop, &stopping);
    }
    if (sampling_ != nullptr) {
      OPPROF_PARAMETERS(CUpti_PmSampling_Disable_Params, disabling);
      disabling.pPmSamplingObject = sampling_;
      OPPROF_CALL(cuptiPmSamplingDisable, &disabling);
    }
    if (host_ != nullptr) {
      OPPROF_PARAMETERS(CUpti_Profiler_Host_Deinitialize_Params, ending);
      ending.pHostObject = host_;
      OPPROF_CALL(cuptiProfilerHostDeinitialize, &ending);
    }
    forget();
  }

  void forget() {
    for (const Bytes& bytes : {availability_, config_, image_}) free(bytes.data);
    *this = {};
  }

 private:
  bool succeeds(CUptiResult result) { return (result_ = result) == CUPTI_SUCCESS; }

  bool identify_chip() {
    OPPROF_PARAMETERS(CUpti_Profiler_Initialize_Params, initialising);
    OPPROF_PARAMETERS(CUpti_Device_GetChipName_Params, naming);
    OPPROF_PARAMETERS(CUpti_PmSampling_GetCounterAvailability_Params, asking);
    naming.deviceIndex = asking.deviceIndex = device_;
    // After a failure to initialise, asking for the name crashes.
    if (!succeeds(OPPROF_CALL(cuptiProfilerInitialize, &initialising))) return false;
    is_profiler_initialised = true;
    if (!succeeds(OPPROF_CALL(cuptiDeviceGetChipName, &naming)) ||
        !succeeds(OPPROF_CALL(cuptiPmSamplingGetCounterAvailability, &asking))) {
      return false;
    }
    chip_ = naming.pChipName;
    if (asking.counterAvailabilityImageSize == 0) return true;
    asking.pCounterAvailabilityImage = availability_.allocate(asking.counterAvailabilityImageSize);
    return succeeds(OPPROF_CALL(cuptiPmSamplingGetCounterAvailability, &asking));
  }

  bool choose_metrics() {
    OPPROF_PARAMETERS(CUpti_Profiler_Host_Initialize_Params, initialising);
    initialising.profilerType = CUPTI_PROFILER_TYPE_PM_SAMPLING;
    initialising.pChipName = chip_;
    initialising.pCounterAvailabilityImage = availability_.data;
    if (!succeeds(OPPROF_CALL(cuptiProfilerHostInitialize, &initialising))) return false;
    OPPROF_PARAMETERS(CUpti_Profiler_Host_ConfigAddMetrics_Params, adding);
    adding.pHostObject = host_ = initialising.pHostObject;
    adding.ppMetricNames = metrics;
    adding.numMetrics = kMetricCount;
    return succeeds(OPPROF_CALL(cuptiProfilerHostConfigAddMetrics, &adding));
  }

  bool build_config() {
    OPPROF_PARAMETERS(CUpti_Profiler_Host_GetConfigImageSize_Params, sizing);
    OPPROF_PARAMETERS(CUpti_Profiler_Host_GetConfigImage_Params, getting);
    OPPROF_PARAMETERS(CUpti_Profiler_Host_GetNumOfPasses_Params, counting);
    sizing.pHostObject = getting.pHostObject = host_;
    if (!succeeds(OPPROF_CALL(cuptiProfilerHostGetConfigImageSize, &sizing))) return false;
    getting.pConfigImage = counting.pConfigImage = config_.allocate(sizing.configImageSize);
    getting.configImageSize = counting.configImageSize = config_.size;
    return succeeds(OPPROF_CALL(cuptiProfilerHostGetConfigImage, &getting)) &&
           succeeds(OPPROF_CALL(cuptiProfilerHostGetNumOfPasses, &counting)) &&
           succeeds(counting.numOfPasses == 1 ? CUPTI_SUCCESS : CUPTI_ERROR_NOT_SUPPORTED);
  }

  bool configure() {
    OPPROF_PARAMETERS(CUpti_PmSampling_Enable_Params, enabling);
    enabling.deviceIndex = device_;
    if (!succeeds(OPPROF_CALL(cuptiPmSamplingEnable, &enabling))) return false;
    OPPROF_PARAMETERS(CUpti_PmSampling_SetConfig_Params, setting);
    setting.pPmSamplingObject = sampling_ = enabling.pPmSamplingObject;
    setting.pConfig = config_.data;
    setting.configSize = config_.size;
    setting.hardwareBufferSize = kHardwareBufferBytes;
    setting.samplingInterval = kInterval;
    setting.triggerMode = std::string_view(chip_) == "GA100"
                              ? CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL
                              : CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
    setting.hwBufferAppendMode = CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_LATEST;
    return succeeds(OPPROF_CALL(cuptiPmSamplingSetConfig, &setting));
  }

  bool create_image() {
    OPPROF_PARAMETERS(CUpti_PmSampling_GetCounterDataSize_Params, sizing);
    sizing.pPmSamplingObject = sampling_;
    sizing.pMetricNames = metrics;
    sizing.numMetrics = kMetricCount;
    sizing.maxSamples = kSamplesInImage;
    if (!succeeds(OPPROF_CALL(cuptiPmSamplingGetCounterDataSize, &sizing))) return false;
    image_.allocate(sizing.counterDataSize);
    return clear_image();
  }

  bool clear_image() {
    OPPROF_PARAMETERS(CUpti_PmSampling_CounterDataImage_Initialize_Params, clearing);
    clearing.pPmSamplingObject = sampling_;
    clearing.pCounterData = image_.data;
    clearing.counterDataSize = image_.size;
    return succeeds(OPPROF_CALL(cuptiPmSamplingCounterDataImageInitialize, &clearing));
  }

  bool begin() {
    OPPROF_PARAMETERS(CUpti_PmSampling_Start_Params, starting);
    starting.pPmSamplingObject = sampling_;
    return succeeds(OPPROF_CALL(cuptiPmSamplingStart, &starting));
  }

  bool read_image() {
    OPPROF_PARAMETERS(CUpti_PmSampling_GetCounterDataInfo_Params, info);
    info.pCounterDataImage = image_.data;
    info.counterDataImageSize = image_.size;
    if (!succeeds(OPPROF_CALL(cuptiPmSamplingGetCounterDataInfo, &info))) return false;
    GpuBatch batch;
    for (size_t index = 0; index < info.numCompletedSamples; ++index) {
      // The first sample covers an unknown interval.
      if (samples_seen_++ != 0 && !read_sample(batch, index)) return false;
    }
    return true;
  }

  bool read_sample(GpuBatch& batch, size_t index) {
    double percents[kMetricCount];
    OPPROF_PARAMETERS(CUpti_PmSampling_CounterData_GetSampleInfo_Params, sample);
    OPPROF_PARAMETERS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, evaluating);
    sample.pPmSamplingObject = sampling_;
    sample.pCounterDataImage = evaluating.pCounterDataImage = image_.data;
    sample.counterDataImageSize = evaluating.counterDataImageSize = image_.size;
    sample.sampleIndex = evaluating.rangeIndex = index;
    evaluating.pHostObject = host_;
    evaluating.ppMetricNames = metrics;
    evaluating.numMetrics = kMetricCount;
    evaluating.pMetricValues = percents;
    if (!succeeds(OPPROF_CALL(cuptiPmSamplingCounterDataGetSampleInfo, &sample)) ||
        !succeeds(OPPROF_CALL(cuptiProfilerHostEvaluateToGpuValues, &evaluating))) {
      return false;
    }
    // Occasionally a sample's time is zero, stale or far in the future.
    const auto time = CuptiClock::current().convert(sample.startTimestamp, sample.endTimestamp);
    if (!time || time->end_ns == time->start_ns || time->start_ns < last_start_ns_) {
      return ++untimed_in_a_row_ < kMaxUntimedInARow;
    }
    const auto [start_ns, end_ns] = *time;
    untimed_in_a_row_ = 0;
    last_start_ns_ = start_ns;
    if (!is_past_warmup(start_ns)) return true;
    for (uint16_t metric = 0; metric < kMetricCount; ++metric) {
      if (!(percents[metric] >= 0 && percents[metric] < 1000)) continue;  // NaN where it is unknown
      GpuRecord& record = batch.add(GpuRecordKind::kCounter, start_ns, end_ns);
      record.name = metric;
      record.device = static_cast<uint16_t>(device_);
      record.bytes = static_cast<uint64_t>(percents[metric] * kCounterScale);
    }
    return true;
  }

  void explain_failure() const {
    if (untimed_in_a_row_ == kMaxUntimedInARow) {
      return note("no_counters", "%zu this CUPTI times them by another clock", device_);
    }
    const char* cause = "CUPTI cannot sample this GPU";
    if (OPPROF_FIND(cuptiPmSamplingEnable) == nullptr) {
      cause = "they need the CUPTI of CUDA 12.6 or newer";
    } else if (result_ == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES) {
      cause =
          "they need root, CAP_PERFMON, or the driver option "
          "NVreg_RestrictProfilingToAdminUsers=0";
    } else if (result_ == CUPTI_ERROR_HARDWARE_BUSY) {
      cause = "another process is reading them, such as DCGM or another rank";
    }
    note("no_counters", "%zu %s (%s)", device_, cause, describe(result_));
  }

  size_t device_;
  const char* chip_;
  CUpti_Profiler_Host_Object* host_;
  CUpti_PmSampling_Object* sampling_;
  Bytes availability_, config_, image_;  // CUPTI keeps pointers to these
  uint64_t samples_seen_, untimed_in_a_row_, last_start_ns_;
  CUptiResult result_;
  bool is_running_;
};

Sampler samplers[kMaxGpus];
uint64_t tried_devices = 0;

uint64_t running_devices() {
  uint64_t devices = 0;
  for (size_t device = 0; device < kMaxGpus; ++device) {
    devices |= uint64_t{samplers[device].is_running()} << device;
  }
  return devices;
}

void deinitialise_if_unused() {
  if (running_devices() != 0 || !is_profiler_initialised) return;
  OPPROF_PARAMETERS(CUpti_Profiler_DeInitialize_Params, ending);
  OPPROF_CALL(cuptiProfilerDeInitialize, &ending);
  is_profiler_initialised = false;
}

}  // namespace

void sample_devices(uint64_t wanted) {
  for (size_t device = 0; device < kMaxGpus; ++device) {
    const bool is_wanted = wanted >> device & 1, was_tried = tried_devices >> device & 1;
    if (is_wanted && !was_tried) samplers[device].start(device);
    if (!is_wanted && was_tried) samplers[device].stop();
  }
  tried_devices = wanted;
  deinitialise_if_unused();
}

void collect_samples() {
  for (Sampler& sampler : samplers) {
    if (sampler.is_running()) sampler.collect();
  }
}

void stop_sampling() { sample_devices(tried_devices & ~running_devices()); }

void forget_sampling() {
  for (Sampler& sampler : samplers) sampler.forget();
  tried_devices = 0;
  is_profiler_initialised = false;
}

}  // namespace opprof
