// The fake's PM sampling. The real library builds the configuration; the values are made up.

#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>

#include <cstring>
#include <string>
#include <vector>

#include "buffers.h"
#include "real_cupti.h"

struct CUpti_PmSampling_Object {
  size_t device;
  const uint8_t* config = nullptr;
  std::vector<uint8_t> copy_of_config{};
  uint64_t interval_ns = 0, decoded_until_ns = 0, samples = 0;
  bool is_running = false;
};

namespace {

struct Image {
  bool is_clear;
  size_t capacity, count, device;
  uint64_t first_sample, start_ns, interval_ns;
};

bool is_initialised = false;
int locked_clocks = 0;

std::string chip() { return getenv("FAKE_CHIP") ? getenv("FAKE_CHIP") : "GH100"; }

const Image& image_at(const uint8_t* bytes) { return *reinterpret_cast<const Image*>(bytes); }

}  // namespace

extern "C" int fake_holds_counters() { return locked_clocks != 0 || is_initialised; }

#define FUNCTION(name, type)                                                    \
  static CUptiResult body_of_##name(type& given);                               \
  extern "C" CUptiResult name(type* given) {                                    \
    fake_require_own_cuda();                                                    \
    require(given->structSize == type##_STRUCT_SIZE, "each size is filled in"); \
    return body_of_##name(*given);                                              \
  }                                                                             \
  static CUptiResult body_of_##name([[maybe_unused]] type& given)

#define FORWARDED(name, type) \
  FUNCTION(name, type) { return REAL(name)(&given); }

FORWARDED(cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params)
FORWARDED(cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params)
FORWARDED(cuptiProfilerHostGetConfigImageSize, CUpti_Profiler_Host_GetConfigImageSize_Params)
FORWARDED(cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params)
FORWARDED(cuptiProfilerHostGetNumOfPasses, CUpti_Profiler_Host_GetNumOfPasses_Params)
FORWARDED(cuptiProfilerHostDeinitialize, CUpti_Profiler_Host_Deinitialize_Params)

FUNCTION(cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params) {
  fake_require_no_capture_at_risk();
  const auto error =
      static_cast<CUptiResult>(setting("FAKE_SAMPLING_ERROR", CUPTI_ERROR_INSUFFICIENT_PRIVILEGES));
  is_initialised = error != CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  return is_initialised ? CUPTI_SUCCESS : error;
}

FUNCTION(cuptiProfilerDeInitialize, CUpti_Profiler_DeInitialize_Params) {
  require(is_initialised && locked_clocks == 0, "the profiler is deinitialised once, and last");
  is_initialised = false;
  return CUPTI_SUCCESS;
}

FUNCTION(cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params) {
  require(is_initialised, "nothing follows a profiler that failed to initialise");
  static const std::string name = chip();
  given.pChipName = name.c_str();
  return CUPTI_SUCCESS;
}

// Only a GPU can make this image. Without one, the real library takes every counter as available.
FUNCTION(cuptiPmSamplingGetCounterAvailability, CUpti_PmSampling_GetCounterAvailability_Params) {
  given.counterAvailabilityImageSize = 0;
  return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingEnable, CUpti_PmSampling_Enable_Params) {
  if (const long error = setting("FAKE_SAMPLING_ERROR")) return static_cast<CUptiResult>(error);
  ++locked_clocks;
  given.pPmSamplingObject = new CUpti_PmSampling_Object{given.deviceIndex};
  return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingSetConfig, CUpti_PmSampling_SetConfig_Params) {
  const bool by_time = given.triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
  const bool is_turing = chip().compare(0, 2, "TU") == 0;
  require(!by_time || !(is_turing || chip() == "GA100"), "older chips count cycles, not time");
  require(!is_turing || !given.hwBufferAppendMode, "Turing cannot keep the latest samples");
  CUpti_PmSampling_Object& sampling = *given.pPmSamplingObject;
  sampling.config = given.pConfig;
  sampling.copy_of_config.assign(given.pConfig, given.pConfig + given.configSize);
  sampling.interval_ns = given.samplingInterval;

  CUpti_Profiler_Host_GetNumOfPasses_Params passes{
      CUpti_Profiler_Host_GetNumOfPasses_Params_STRUCT_SIZE, nullptr, given.configSize,
      sampling.copy_of_config.data(), 0};
  REAL(cuptiProfilerHostGetNumOfPasses)(&passes);
  require(passes.numOfPasses == 1, "the metrics take one pass");
  return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingGetCounterDataSize, CUpti_PmSampling_GetCounterDataSize_Params) {
  require(given.pPmSamplingObject->config != nullptr, "the configuration comes before the image");
  given.counterDataSize = sizeof(Image) + given.maxSamples;
  return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingCounterDataImageInitialize,
         CUpti_PmSampling_CounterDataImage_Initialize_Params) {
  // Small, so that one decoding often does not hold all that has come.
  *reinterpret_cast<Image*>(given.pCounterData) = {true, 8, 0, 0, 0, 0, 0};
  return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingStart, CUpti_PmSampling_Start_Params) {
  require(given.pPmSamplingObject->config != nullptr, "the configuration comes before the start");
  given.pPmSamplingObject->is_running = true;
  given.pPmSamplingObject->decoded_until_ns = monotonic_ns();
  return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingDecodeData, CUpti_PmSampling_DecodeData_Params) {
  CUpti_PmSampling_Object& sampling = *given.pPmSamplingObject;
  Image& image = *reinterpret_cast<Image*>(given.pCounterDataImage);
  require(image.is_clear, "the image is initialised again after each decoding");
  require(!memcmp(sampling.config, sampling.copy_of_config.data(), sampling.copy_of_config.size()),
          "the configuration image is kept alive");
  const size_t waiting = (monotonic_ns() - sampling.decoded_until_ns) / sampling.interval_ns;
  image = {false,
           image.capacity,
           std::min(waiting, image.capacity),
           sampling.device,
           sampling.samples,
           sampling.decoded_until_ns,
           sampling.interval_ns};
  sampling.samples += image.count;
  sampling.decoded_until_ns += image.count * sampling.interval_ns;
  given.decodeStopReason = waiting > image.count
                               ? CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL
                               : CUPTI_PM_SAMPLING_DECODE_STOP_REASON_OTHER;
  return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingGetCounterDataInfo, CUpti_PmSampling_GetCounterDataInfo_Params) {
  given.numCompletedSamples = image_at(given.pCounterDataImage).count;
  given.numTotalSamples = given.numPopulatedSamples = given.numCompletedSamples + 1;
  return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingCounterDataGetSampleInfo,
         CUpti_PmSampling_CounterData_GetSampleInfo_Params) {
  const Image& image = image_at(given.pCounterDataImage);
  require(given.sampleIndex < image.count, "only completed samples are read");
  given.startTimestamp = on_cuptis_clock(image.start_ns + given.sampleIndex * image.interval_ns);
  given.startTimestamp += setting("FAKE_SAMPLE_SHIFT_NS");
  given.endTimestamp = given.startTimestamp + image.interval_ns;
  // torch's sampler meets times that are zero, stale or far ahead.
  switch (setting("FAKE_ODD_SAMPLES") ? (image.first_sample + given.sampleIndex) % 30 : 0) {
    case 5:
      given.startTimestamp = 0;
      break;
    case 15:
      given.startTimestamp -= 5 * image.interval_ns;
      break;
    case 25:
      given.endTimestamp = UINT64_MAX;
  }
  return CUPTI_SUCCESS;
}

// SM, tensor and DRAM are 64.5, 22 and 41 plus the device's number. The first sample is nonsense.
FUNCTION(cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params) {
  const Image& image = image_at(given.pCounterDataImage);
  for (size_t index = 0; index < given.numMetrics; ++index) {
    const char* name = given.ppMetricNames[index];
    const double percent = strstr(name, "tensor") ? 22 : strstr(name, "dram") ? 41 : 64.5;
    const bool is_first = image.first_sample + given.rangeIndex == 0;
    given.pMetricValues[index] = is_first ? 999 : percent + static_cast<double>(image.device);
  }
  return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingStop, CUpti_PmSampling_Stop_Params) {
  require(given.pPmSamplingObject->is_running, "only what was started is stopped");
  given.pPmSamplingObject->is_running = false;
  return CUPTI_SUCCESS;
}

FUNCTION(cuptiPmSamplingDisable, CUpti_PmSampling_Disable_Params) {
  require(!given.pPmSamplingObject->is_running, "sampling is stopped before it is disabled");
  --locked_clocks;
  delete given.pPmSamplingObject;
  return CUPTI_SUCCESS;
}
