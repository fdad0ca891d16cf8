// The segment's GPU part: a ring of records, and exact totals for each name.
#pragma once

#include "layout.h"

namespace opprof {

// Starts accepting batches. The first call in an epoch resets the table of names.
void open_gpu_ring();

// Lets any thread skip building a record that would be dropped.
bool is_gpu_ring_open();

// Later batches are dropped. A forked child must call the second before any other function here.
void close_gpu_ring();
void close_gpu_ring_after_fork();

// Returns a bit mask of the devices, among the first 64, that have done work.
uint64_t devices_with_work();

// Collects records without a lock, since none may be held across a call into CUPTI.
class GpuBatch {
 public:
  GpuBatch() = default;
  GpuBatch(const GpuBatch&) = delete;
  ~GpuBatch() { publish_all(); }

  // Returns a new record for the caller to fill in. `name` must outlive the batch.
  GpuRecord& add(GpuRecordKind kind, uint64_t start_ns, uint64_t end_ns,
                 const char* name = nullptr) {
    if (count_ == kSize) publish_all();
    names_[count_] = name;
    GpuRecord& record = records_[count_++] = {};
    record.kind = static_cast<uint16_t>(kind);
    record.start_ns = start_ns;
    record.duration_ns = end_ns - start_ns;
    return record;
  }

 private:
  static constexpr size_t kSize = 64;

  void publish_all();

  size_t count_ = 0;
  const char* names_[kSize];
  GpuRecord records_[kSize];
};

}  // namespace opprof
