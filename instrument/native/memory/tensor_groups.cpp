#include "memory/tensor_groups.h"

#include <Python.h>
#include <pthread.h>

#include "base/hash_index.h"
#include "call_sites/sites.h"
#include "core/breakdowns.h"
#include "core/segment.h"

namespace opprof {
namespace {

constexpr int kIndexBits = 12;
constexpr GroupTag kIndexMask = (1 << kIndexBits) - 1;
constexpr GroupTag kNoGroup = 0;
constexpr uint64_t kFirstPeriodNs = 1'000'000;
// Each device can have two more groups, for its overflow and for what a child has inherited.
constexpr uint32_t kGroupsWithLines = kMaxTensorGroups - 2 * (kMaxDevices + 1);

static_assert(kMaxTensorGroups == 1 << kIndexBits);

struct Key {
  uint16_t device;
  BreakdownId line;
  BreakdownId layer;

  uint64_t packed() const { return uint64_t{device} << 32 | uint64_t{line} << 16 | layer; }
};

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

// The writer keeps its own indexes, because another process could change those in the segment.
struct {
  uint32_t epoch;    // 0 while the table is frozen
  GroupTag filling;  // the upper bits of a tag, which are never all 0
  uint32_t group_count;
  uint32_t period;
  uint64_t period_ns;
  uint64_t period_start_ns;
  uint64_t last_step_index;
  bool is_partial;
  uint64_t device_bytes[kMaxDevices + 1];
  Key keys[kMaxTensorGroups];
  HashIndex<uint16_t, kMaxTensorGroups> numbers;  // each is an index plus 1
} own;

struct Lock {
  static void acquire() { pthread_mutex_lock(&mutex); }
  static void release() { pthread_mutex_unlock(&mutex); }

  Lock() { acquire(); }
  ~Lock() { release(); }
};

// A forked child maps its parent's segment until it has one of its own.
bool is_writable() { return is_recording() && load(own.epoch) == breakdown_epoch(); }

uint16_t index_of_device(uint16_t device) {
  return device == kNoDevice ? uint16_t{kMaxDevices} : device;
}

auto find_number(Key key) {
  return own.numbers.find(hash_word(key.packed()), [key](uint16_t number) {
    return own.keys[number - 1].packed() == key.packed();
  });
}

uint32_t find_or_add_group(Key key) {
  const auto [slot, number] = find_number(key);
  if (number != 0) return number - 1u;
  const uint32_t index = own.group_count++;
  own.keys[index] = key;
  segment->tensors.groups[index] = {0, 0, 0, key.device, key.line, key.layer, 0, {}};
  publish(segment->tensors.group_count, own.group_count);
  publish(slot, own.group_count);
  return index;
}

// Saves a group's bytes at the peak just before they first change, so that a new peak costs no pass
// over all groups.
void set_live_bytes(uint32_t index, uint64_t bytes) {
  TensorGroup& group = segment->tensors.groups[index];
  TensorDevice& device = segment->tensors.devices[own.keys[index].device];
  if (group.peak_number != device.peak_number) {
    group.bytes_at_peak = group.live_bytes;
    publish(group.peak_number, device.peak_number);
  }
  device.live_bytes = own.device_bytes[own.keys[index].device] += bytes - group.live_bytes;
  group.live_bytes = bytes;
  group.floors[own.period] = std::min(group.floors[own.period], bytes);
  if (device.live_bytes > device.peak_bytes) {
    device.peak_bytes = device.live_bytes;
    publish(device.peak_number, device.peak_number + 1);
  }
}

void begin_update(TensorTable& table) {
  publish(table.sequence, table.sequence | 1);
  __atomic_thread_fence(__ATOMIC_RELEASE);
}

void end_update(TensorTable& table) { publish(table.sequence, table.sequence + 1); }

void merge_periods(TensorTable& table) {
  own.period = kTensorPeriods / 2;
  own.period_ns *= 2;
  for (uint32_t period = 0; period < own.period; ++period) {
    table.periods[period] = table.periods[2 * period];
    for (uint32_t index = 0; index < own.group_count; ++index) {
      uint64_t* floors = table.groups[index].floors;
      floors[period] = std::min(floors[2 * period], floors[2 * period + 1]);
    }
  }
}

void open_period(TensorTable& table, uint64_t now_ns) {
  own.period_start_ns = now_ns;
  table.periods[own.period] = {now_ns, own.last_step_index};
  for (uint32_t index = 0; index < own.group_count; ++index) {
    table.groups[index].floors[own.period] = table.groups[index].live_bytes;
  }
  table.period_count = own.period + 1;
}

// A period ends with a step if it can, so that its floors are a whole number of steps apart.
void advance_period(uint64_t now_ns) {
  const uint64_t step_index = load(segment->steps.sums.step_index);
  const bool is_new_step = step_index != own.last_step_index;
  own.last_step_index = step_index;
  if (now_ns < own.period_start_ns + (is_new_step ? own.period_ns / 2 : 2 * own.period_ns)) return;
  TensorTable& table = segment->tensors;
  begin_update(table);
  if (++own.period == kTensorPeriods) merge_periods(table);
  open_period(table, now_ns);
  end_update(table);
}

void empty_table(bool is_leak_check) {
  TensorTable& table = segment->tensors;
  begin_update(table);
  constexpr GroupTag kFillings = (1 << (kGroupTagBits - kIndexBits)) - 1;
  publish(own.filling, ((own.filling >> kIndexBits) % kFillings + 1) << kIndexBits);
  own.numbers.clear();
  table.group_count = own.group_count = own.period = 0;
  own.period_ns = kFirstPeriodNs;
  own.last_step_index = load(segment->steps.sums.step_index);
  memset(own.device_bytes, 0, sizeof own.device_bytes);
  memset(table.devices, 0, sizeof table.devices);
  table.is_leak_check = is_leak_check;
  table.is_partial = own.is_partial;
  table.start_ns = monotonic_ns();
  table.end_ns = 0;
  open_period(table, table.start_ns);
  publish(own.epoch, breakdown_epoch());
  table.epoch = own.epoch;
  end_update(table);
}

Key current_key(uint16_t device) {
  ThreadState* thread = opprof_thread;
  if (thread == nullptr && PyGILState_GetThisThreadState() != nullptr) thread = adopt_thread();
  OpFrame located{};
  if (thread != nullptr) locate_op(*thread, located);
  return {index_of_device(device), located.breakdowns[static_cast<uint8_t>(Breakdown::kSite)],
          located.breakdowns[static_cast<uint8_t>(Breakdown::kModule)]};
}

}  // namespace

void start_tensor_groups(bool is_leak_check, bool is_partial) {
  static bool survives_forks = false;
  if (!survives_forks) {
    survives_forks = pthread_atfork(Lock::acquire, Lock::release, Lock::release) == 0;
  }
  const Lock lock;
  own.is_partial = is_partial;
  empty_table(is_leak_check);
}

void inherit_tensor_groups() {
  const Lock lock;
  uint64_t inherited_bytes[kMaxDevices + 1];
  memcpy(inherited_bytes, own.device_bytes, sizeof inherited_bytes);
  empty_table(false);
  for (uint16_t device = 0; device <= kMaxDevices; ++device) {
    if (inherited_bytes[device] == 0) continue;
    set_live_bytes(find_or_add_group({device, kNoBreakdown, kNoBreakdown}),
                   inherited_bytes[device]);
  }
}

void freeze_tensor_groups() {
  const Lock lock;
  if (is_writable()) publish(segment->tensors.end_ns, monotonic_ns());
  publish(own.epoch, 0);
}

GroupTag current_tensor_group(uint16_t device) {
  if (!is_writable()) return kNoGroup;
  const GroupTag filling = load(own.filling);
  Key key = current_key(device);
  if (const uint16_t number = find_number(key).entry) return filling | (number - 1u);
  const Lock lock;
  if (!is_writable() || filling != own.filling) return kNoGroup;
  if (own.group_count >= kGroupsWithLines) {
    key = {key.device, overflow_breakdown(Breakdown::kSite), kNoBreakdown};
  }
  return filling | find_or_add_group(key);
}

void add_to_tensor_group(GroupTag group, uint64_t bytes, uint64_t now_ns) {
  const Lock lock;
  if (!is_writable() || (group & ~kIndexMask) != own.filling) return;
  advance_period(now_ns);
  const uint32_t index = group & kIndexMask;
  set_live_bytes(index, segment->tensors.groups[index].live_bytes + bytes);
}

void take_from_tensor_group(GroupTag group, uint16_t device, uint64_t bytes) {
  const Lock lock;
  if (!is_writable() || group == kNoGroup) return;
  uint32_t index = group & kIndexMask;
  if ((group & ~kIndexMask) != own.filling) {
    const uint16_t inherited =
        find_number({index_of_device(device), kNoBreakdown, kNoBreakdown}).entry;
    if (inherited == 0) return;
    index = inherited - 1u;
  }
  const uint64_t live_bytes = segment->tensors.groups[index].live_bytes;
  set_live_bytes(index, live_bytes - std::min(bytes, live_bytes));
}

}  // namespace opprof
