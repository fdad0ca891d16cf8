// The functions of CUPTI and of the CUDA driver that the collector calls. They are looked up when
// their library is opened, because the collector's lock and CUPTI's callbacks rule out dlsym.
#pragma once

#include <cstddef>
#include <iterator>
#include <string_view>
#include <type_traits>

#include "base/atomics.h"

namespace opprof {

inline constexpr const char* kCudaFunctionNames[] = {
    "cuCtxGetCurrent",
    "cuDeviceGet",
    "cuDeviceGetCount",
    "cuDeviceGetName",
    "cuDeviceGetUuid_v2",
    "cuDevicePrimaryCtxGetState",
    "cuDriverGetVersion",
    "cuThreadExchangeStreamCaptureMode",
    "cuptiActivityDisable",
    "cuptiActivityEnable",
    "cuptiActivityEnableDriverApi",
    "cuptiActivityEnableRuntimeApi",
    "cuptiActivityFlushAll",
    "cuptiActivityGetNextRecord",
    "cuptiActivityGetNumDroppedRecords",
    "cuptiActivityRegisterCallbacks",
    "cuptiDeviceGetChipName",
    "cuptiEnableCallback",
    "cuptiFinalize",
    "cuptiGetCallbackName",
    "cuptiGetGraphExecId",
    "cuptiGetGraphId",
    "cuptiGetGraphNodeId",
    "cuptiGetResultString",
    "cuptiGetThreadIdType",
    "cuptiGetTimestamp",
    "cuptiGetVersion",
    "cuptiPmSamplingCounterDataGetSampleInfo",
    "cuptiPmSamplingCounterDataImageInitialize",
    "cuptiPmSamplingDecodeData",
    "cuptiPmSamplingDisable",
    "cuptiPmSamplingEnable",
    "cuptiPmSamplingGetCounterAvailability",
    "cuptiPmSamplingGetCounterDataInfo",
    "cuptiPmSamplingGetCounterDataSize",
    "cuptiPmSamplingSetConfig",
    "cuptiPmSamplingStart",
    "cuptiPmSamplingStop",
    "cuptiProfilerDeInitialize",
    "cuptiProfilerHostConfigAddMetrics",
    "cuptiProfilerHostDeinitialize",
    "cuptiProfilerHostEvaluateToGpuValues",
    "cuptiProfilerHostGetConfigImage",
    "cuptiProfilerHostGetConfigImageSize",
    "cuptiProfilerHostGetNumOfPasses",
    "cuptiProfilerHostInitialize",
    "cuptiProfilerInitialize",
    "cuptiSetThreadIdType",
    "cuptiSubscribe",
    "cuptiUnsubscribe",
};

// In the order of the names. An entry is null if its library is not open or lacks the function.
inline void* cuda_functions[std::size(kCudaFunctionNames)];

// A name that is not in the list fails to compile.
constexpr size_t cuda_function_index(std::string_view name) {
  size_t index = 0;
  while (name != kCudaFunctionNames[index]) ++index;
  return index;
}

// A pointer to the function, with the type that NVIDIA's header gives it; or null.
#define OPPROF_FIND(name)            \
  reinterpret_cast<decltype(&name)>( \
      load(cuda_functions[std::integral_constant<size_t, cuda_function_index(#name)>::value]))
#define OPPROF_CALL(name, ...) call_if_found(OPPROF_FIND(name), __VA_ARGS__)

constexpr int kNoSuchFunction = 999;  // both libraries' code for an unknown error

template <typename Result, typename... Parameters, typename... Arguments>
Result call_if_found(Result (*function)(Parameters...), Arguments... arguments) {
  return function != nullptr ? function(arguments...) : static_cast<Result>(kNoSuchFunction);
}

}  // namespace opprof
