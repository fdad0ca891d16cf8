#include "buffers.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <vector>

#include "fake.h"

namespace {

struct Buffer {
  uint8_t* memory = nullptr;
  size_t size = 0, used = 0, most_records = 0, records = 0;
  uint64_t ready_ns = 0;
  std::list<std::string> names;
  std::vector<std::pair<size_t, uint64_t>> unfinished;  // offsets, with when each is ready
};
using BufferPointer = std::shared_ptr<Buffer>;

// Never destroyed: the worker runs until the process is gone.
struct State {
  std::mutex mutex;
  std::recursive_mutex delivering;
  std::map<std::pair<pid_t, bool>, BufferPointer> filling;
  std::vector<BufferPointer> closed;
  std::set<uint8_t*> held;
  std::minstd_rand chance;
  CUpti_BuffersCallbackRequestFunc request = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete = nullptr;
}& state = *new State;

BufferPointer request_buffer() {
  auto buffer = std::make_shared<Buffer>();
  state.request(&buffer->memory, &buffer->size, &buffer->most_records);
  require(buffer->memory != nullptr && buffer->size >= 1024, "no request for a buffer is declined");
  require(reinterpret_cast<uintptr_t>(buffer->memory) % 8 == 0, "buffers are aligned to 8");
  require(state.held.insert(buffer->memory).second, "CUPTI owns a buffer until it returns it");
  memset(buffer->memory, 0, buffer->size);
  return buffer;
}

void hand_back(Buffer& buffer) {
  for (const auto& [offset, ready_ns] : buffer.unfinished) {
    constexpr size_t kTimes = offsetof(CUpti_ActivityKernel10, start);
    if (ready_ns > monotonic_ns()) memset(buffer.memory + offset + kTimes, 0, 2 * sizeof(uint64_t));
  }
  {
    const std::lock_guard lock(state.mutex);
    state.held.erase(buffer.memory);
  }
  // To the callback of the moment, whoever gave the buffer.
  state.complete(nullptr, 0, buffer.memory, buffer.size, buffer.used);
  for (std::string& name : buffer.names) name.assign(name.size(), '!');
}

// With FAKE_LATE, each buffer that is ready still has an even chance of being withheld.
void deliver(bool is_forced) {
  static const bool is_late = setting("FAKE_LATE");
  const std::lock_guard in_order(state.delivering);
  std::vector<BufferPointer> due;
  {
    const std::lock_guard lock(state.mutex);
    std::shuffle(state.closed.begin(), state.closed.end(), state.chance);
    std::vector<BufferPointer> kept;
    for (const BufferPointer& each : state.closed) {
      const bool is_ready = each->ready_ns <= monotonic_ns() && !(is_late && state.chance() % 2);
      (is_ready || is_forced ? due : kept).push_back(each);
    }
    state.closed = kept;
  }
  for (const BufferPointer& each : due) hand_back(*each);
}

}  // namespace

void set_buffer_callbacks(CUpti_BuffersCallbackRequestFunc request,
                          CUpti_BuffersCallbackCompleteFunc complete) {
  const std::lock_guard lock(state.mutex);
  if (state.request == nullptr) {
    std::thread([] {
      for (;; usleep(30'000)) deliver(false);
    }).detach();
  }
  state.request = request;
  state.complete = complete;
}

void append_record(const void* record, size_t size, uint64_t ready_ns, const char* name) {
  bool is_crowded;
  {
    const std::lock_guard lock(state.mutex);
    BufferPointer& buffer = state.filling[{gettid(), ready_ns == 0}];
    if (buffer && buffer->used + size > buffer->size) state.closed.push_back(std::move(buffer));
    if (!buffer) buffer = request_buffer();
    uint8_t* place = buffer->memory + buffer->used;
    memcpy(place, record, size);
    if (name != nullptr) {
      reinterpret_cast<CUpti_ActivityKernel10*>(place)->name =
          buffer->names.emplace_back(name).c_str();
    }
    if (ready_ns > monotonic_ns()) buffer->unfinished.emplace_back(buffer->used, ready_ns);
    buffer->ready_ns = std::max(buffer->ready_ns, ready_ns);
    buffer->used += size;
    if (++buffer->records == buffer->most_records) state.closed.push_back(std::move(buffer));
    is_crowded = state.closed.size() > 16;
  }
  if (is_crowded && state.delivering.try_lock()) {  // on the program's own thread
    deliver(false);
    state.delivering.unlock();
  }
}

// A buffer with an unfinished record goes on being filled, which is the worst that CUPTI may do.
void flush_buffers(bool is_forced) {
  {
    const std::lock_guard lock(state.mutex);
    for (auto& [owner, buffer] : state.filling) {
      if (!buffer || (!is_forced && buffer->ready_ns > monotonic_ns())) continue;
      state.closed.push_back(std::move(buffer));
    }
  }
  deliver(is_forced);
}

void abandon_buffers() {
  const std::lock_guard in_order(state.delivering);
  const std::lock_guard lock(state.mutex);
  state.filling.clear();
  state.closed.clear();
  state.held.clear();
}

void deliver_empty_buffer_elsewhere(const char* rule) {
  auto delivery = std::async(std::launch::async, [] {
    state.mutex.lock();
    const BufferPointer buffer = request_buffer();
    state.mutex.unlock();
    const CUpti_ActivityAPI call{CUPTI_ACTIVITY_KIND_RUNTIME, 0, 0, 0, 0, 0, 0, 0};
    memcpy(buffer->memory, &call, buffer->used = sizeof call);
    hand_back(*buffer);
  });
  const auto patience = std::chrono::milliseconds(setting("FAKE_PATIENCE_MS", 20'000));
  require(delivery.wait_for(patience) == std::future_status::ready, rule);
}

extern "C" void fake_deliver_foreign_buffer() {
  CUpti_ActivityKernel10 kernel{};
  kernel.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  kernel.start = kernel.end = on_cuptis_clock(monotonic_ns());
  state.complete(nullptr, 0, reinterpret_cast<uint8_t*>(&kernel), sizeof kernel, sizeof kernel);
}

extern "C" void fake_deliver_while_caller_waits() {
  deliver_empty_buffer_elsewhere("callbacks never take the GIL");
}

// For the benchmark: pairs of a launch and a kernel. Returns the processor time of the callbacks.
extern "C" uint64_t fake_flood(uint64_t pairs, const char* const* names, size_t name_count) {
  static uint32_t correlation = 1 << 30;
  const auto processor_ns = [] {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<uint64_t>(now.tv_sec * 1'000'000'000 + now.tv_nsec);
  };
  CUpti_ActivityAPI call{CUPTI_ACTIVITY_KIND_RUNTIME, 0, 0, 0, 0, 0, 0, 0};
  CUpti_ActivityKernel10 kernel{};
  call.cbid = CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000;
  call.threadId = static_cast<uint32_t>(gettid());
  kernel.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  uint64_t spent_ns = 0;
  while (pairs != 0) {
    uint8_t* memory;
    size_t size, most_records, used = 0;
    spent_ns -= processor_ns();
    state.request(&memory, &size, &most_records);
    spent_ns += processor_ns();
    for (; pairs != 0 && used + sizeof call + sizeof kernel <= size; --pairs) {
      call.correlationId = kernel.correlationId = ++correlation;
      call.start = call.end = kernel.start = on_cuptis_clock(monotonic_ns());
      kernel.end = kernel.start + 100;
      kernel.name = names[pairs % name_count];
      memcpy(memory + used, &call, sizeof call);
      memcpy(memory + used + sizeof call, &kernel, sizeof kernel);
      used += sizeof call + sizeof kernel;
    }
    spent_ns -= processor_ns();
    state.complete(nullptr, 0, memory, size, used);
    spent_ns += processor_ns();
  }
  return spent_ns;
}
