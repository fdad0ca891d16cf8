// The CUPTI records that the collector reads. Records grow from version to version, but the fields
// below have the same offsets from CUDA 12.0 to 13.5, which a test checks by compiling this file
// with those headers. No other field may be read.
#pragma once

#include <cupti_activity.h>

#include <cstddef>

namespace opprof::cupti {

#ifndef OPPROF_TEST_NAMES_THE_RECORDS
using Kernel = CUpti_ActivityKernel10;
using Copy = CUpti_ActivityMemcpy6;
using PeerCopy = CUpti_ActivityMemcpyPtoP4;
using Memset = CUpti_ActivityMemset4;
using Memory = CUpti_ActivityMemory4;
using Call = CUpti_ActivityAPI;
#endif

#define OPPROF_AT(type, field, offset) static_assert(offsetof(type, field) == offset)
#define OPPROF_TRANSFER(type, correlation_offset) \
  OPPROF_AT(type, bytes, 8);                      \
  OPPROF_AT(type, start, 16);                     \
  OPPROF_AT(type, end, 24);                       \
  OPPROF_AT(type, deviceId, 32);                  \
  OPPROF_AT(type, streamId, 40);                  \
  OPPROF_AT(type, correlationId, correlation_offset)
OPPROF_AT(Kernel, start, 16);
OPPROF_AT(Kernel, end, 24);
OPPROF_AT(Kernel, deviceId, 40);
OPPROF_AT(Kernel, streamId, 48);
OPPROF_AT(Kernel, gridX, 52);
OPPROF_AT(Kernel, gridZ, 60);
OPPROF_AT(Kernel, blockX, 64);
OPPROF_AT(Kernel, blockZ, 72);
OPPROF_AT(Kernel, correlationId, 92);
OPPROF_AT(Kernel, name, 104);
OPPROF_AT(Kernel, graphNodeId, 144);
OPPROF_AT(Kernel, graphId, 156);
OPPROF_TRANSFER(Copy, 44);
OPPROF_AT(Copy, graphNodeId, 64);
OPPROF_AT(Copy, graphId, 72);
OPPROF_AT(Copy, copyKind, 4);
OPPROF_AT(Copy, srcKind, 5);
OPPROF_AT(Copy, dstKind, 6);
OPPROF_TRANSFER(PeerCopy, 60);
OPPROF_AT(PeerCopy, srcDeviceId, 44);
OPPROF_AT(PeerCopy, dstDeviceId, 52);
OPPROF_AT(PeerCopy, graphNodeId, 72);
OPPROF_AT(PeerCopy, graphId, 80);
OPPROF_TRANSFER(Memset, 44);
OPPROF_AT(Memset, graphNodeId, 64);
OPPROF_AT(Memset, graphId, 72);
OPPROF_AT(Memory, memoryOperationType, 4);
OPPROF_AT(Memory, memoryKind, 8);
OPPROF_AT(Memory, correlationId, 12);
OPPROF_AT(Memory, bytes, 24);
OPPROF_AT(Memory, timestamp, 32);
OPPROF_AT(Memory, deviceId, 52);
OPPROF_AT(Call, cbid, 4);
OPPROF_AT(Call, start, 8);
OPPROF_AT(Call, end, 16);
OPPROF_AT(Call, threadId, 28);
OPPROF_AT(Call, correlationId, 32);

}  // namespace opprof::cupti
