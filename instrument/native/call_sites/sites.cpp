#include "call_sites/sites.h"

#include "base/text_buffer.h"
#include "call_sites/backward.h"
#include "call_sites/layers.h"
#include "call_sites/python_frames.h"
#include "core/breakdowns.h"
#include "module_parts.h"

namespace opprof {
namespace {

using Frame = PythonFrame<TrustedMemory>;

// The innermost frame of the highest rank is the site. features/call_sites.py has the same numbers.
enum Rank : uint8_t { kMachinery = 1, kInstalled = 2, kOwn = 3 };

struct Rule {
  std::string_view part;  // of a path that has a NUL at either end
  Rank rank;
};

// Each library outside site-packages takes one. They are read only at the first sight of a file.
constexpr uint32_t kMaxRules = 8192;
Rule rules[kMaxRules];
uint32_t rule_count = 0;

// A lock-free cache keyed by a hash of contents, because the addresses of code objects and strings
// are reused. Each word holds the top 48 bits of a fingerprint and a 16-bit value.
template <size_t kSize>
class FingerprintCache {
 public:
  uint16_t find(uint64_t fingerprint) const {
    for (size_t way = 0; way < kWays; ++way) {
      const uint64_t word = load(words_[(fingerprint + way) % kSize]);
      if ((word ^ fingerprint) >> 16 == 0) return static_cast<uint16_t>(word);
    }
    return 0;
  }

  void add(uint64_t fingerprint, uint16_t answer) {
    const size_t way = __atomic_fetch_add(&next_way_, 1, __ATOMIC_RELAXED);
    publish(words_[(fingerprint + way % kWays) % kSize], fingerprint >> 16 << 16 | answer);
  }

 private:
  static constexpr size_t kWays = 4;
  uint64_t words_[kSize];
  size_t next_way_;
};

FingerprintCache<1 << 12> ranks;
FingerprintCache<1 << 14> sites;

uint64_t mix(uint64_t first, uint64_t second) {
  const auto product =
      static_cast<unsigned __int128>(first ^ 0x9e3779b97f4a7c15) * (second ^ 0xd6e8feb86659fd93);
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

uint64_t fingerprint_of(std::string_view bytes, uint64_t seed) {
  seed = mix(seed, bytes.size());
  if (bytes.size() < 16) return mix(hash_of(bytes), seed);
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t last = start + bytes.size() - 16;
  for (uintptr_t at = start; at < last; at += 16) {
    seed = mix(read_at<uint64_t>(at), read_at<uint64_t>(at + 8) ^ seed);
  }
  return mix(read_at<uint64_t>(last), read_at<uint64_t>(last + 8) ^ seed);
}

// Appends a character as UTF-8. A surrogate escape becomes the original byte again.
void add_utf8(TextBuffer& text, uint32_t character) {
  if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
    return text.add(static_cast<char>(character));
  }
  int following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
  text.add(static_cast<char>(0xff80u >> following | character >> 6 * following));
  while (following-- > 0) text.add(static_cast<char>(0x80 | (character >> 6 * following & 63)));
}

// Appends a path. A long one loses its beginning, to leave room for a line number.
void add_path(TextBuffer& text, StringData path) {
  if (path.width != 1 && path.width != 2 && path.width != 4) return;
  auto character_at = [&](size_t at) {
    uint32_t character = 0;
    memcpy(&character, path.bytes.data() + at, path.width);
    return character;
  };
  size_t first = path.bytes.size();
  for (size_t max_bytes = 0; first > 0 && max_bytes < kMaxNameBytes - 32;) {
    first -= path.width;
    max_bytes += character_at(first) < 0x80 ? 1 : 4;
  }
  if (first > 0) text.add("…");
  for (size_t at = first; at < path.bytes.size(); at += path.width)
    add_utf8(text, character_at(at));
}

// The rule that matches furthest into the path decides. Of two that tie, the later one wins.
[[gnu::cold, gnu::noinline]] Rank rank_by_rules(StringData filename, uint32_t count) {
  TextBuffer path;
  path.add('\0');
  add_path(path, filename);
  path.add('\0');
  Rank rank = kOwn;
  size_t furthest = 0;
  for (const Rule* rule = rules; rule != rules + count; ++rule) {
    const size_t at = path.text().rfind(rule->part);
    if (at == std::string_view::npos || at + rule->part.size() < furthest) continue;
    furthest = at + rule->part.size();
    rank = rule->rank;
  }
  return rank;
}

[[gnu::cold, gnu::noinline]] BreakdownId intern_site(Frame frame) {
  TextBuffer site;
  add_path(site, frame.filename());
  site.add(':');
  site.add_number(static_cast<uint32_t>(frame.line()));
  return intern_breakdown(Breakdown::kSite, site.text());
}

BreakdownId site_of(Frame frame, uint64_t file) {
  const uint64_t place = uint64_t{static_cast<uint32_t>(frame.first_line())} << 32 |
                         static_cast<uint32_t>(frame.position());
  const uint64_t fingerprint =
      fingerprint_of(frame.line_table(), mix(mix(file, breakdown_epoch()), place));
  BreakdownId site = sites.find(fingerprint);
  if (site == kNoBreakdown) sites.add(fingerprint, site = intern_site(frame));
  return site;
}

// Within a backward node, only a line of the user's own that the node has called counts.
BreakdownId current_site(const OpenNode* node = nullptr) {
  const uint32_t count = load(rule_count);
  Frame frame = Frame::innermost(), best = frame;
  uint64_t best_file = 0;
  uint16_t best_rank = 0;
  const char* previous_file = nullptr;
  for (int left = kMaxPythonFrames; frame.exists() && left > 0; --left, frame = frame.caller()) {
    if (node != nullptr && frame.code() == node->python_code) break;
    const StringData filename = frame.filename();
    if (filename.bytes.data() == previous_file) continue;
    previous_file = filename.bytes.data();
    const uint64_t file = fingerprint_of(filename.bytes, count << 3 | filename.width);
    uint16_t rank = ranks.find(file);
    if (rank == 0) ranks.add(file, rank = rank_by_rules(filename, count));
    if (rank == kOwn) return site_of(frame, file);
    if (rank > best_rank) best = frame, best_file = file, best_rank = rank;
  }
  if (node != nullptr) return node->origin.site;
  return best.exists() ? site_of(best, best_file) : BreakdownId{kNoBreakdown};
}

PyObject* py_set_layout(PyObject*, PyObject* layout) {
  if (PyBytes_Size(layout) != sizeof frame_layout || !CheckedMemory::works()) {
    return PyErr_Format(PyExc_RuntimeError, "this system cannot test whether memory is readable");
  }
  memcpy(&frame_layout, PyBytes_AsString(layout), sizeof frame_layout);
  Py_RETURN_NONE;
}

PyObject* py_checked_frames(PyObject*, PyObject*) {
  PyObject* frames = PyList_New(0);
  auto frame = PythonFrame<CheckedMemory>::innermost();
  for (int left = 16; frames && frame.exists() && left > 0; --left, frame = frame.caller()) {
    TextBuffer path;
    add_path(path, frame.filename());
    PyObject* entry = Py_BuildValue("y#iLkk", path.text().data(), path.text().size(), frame.line(),
                                    2 * frame.position(), frame.code(), frame.first_argument());
    if (entry == nullptr || PyList_Append(frames, entry) != 0) Py_CLEAR(frames);
    Py_XDECREF(entry);
  }
  return frames;
}

PyObject* py_peek(PyObject*, PyObject* arguments) {
  uintptr_t address;
  size_t size;
  if (!PyArg_ParseTuple(arguments, "kk", &address, &size)) return nullptr;
  if (!CheckedMemory::works() || !CheckedMemory::is_readable(address, size)) {
    return PyErr_Format(PyExc_RuntimeError, "a self-test met memory that cannot be read");
  }
  return PyBytes_FromStringAndSize(reinterpret_cast<char*>(address), static_cast<Py_ssize_t>(size));
}

PyObject* py_add_rule(PyObject*, PyObject* arguments) {
  PyObject* part;
  uint8_t rank;
  if (!PyArg_ParseTuple(arguments, "O!b", &PyBytes_Type, &part, &rank)) return nullptr;
  const Rule rule{{PyBytes_AsString(part), static_cast<size_t>(PyBytes_Size(part))}, Rank{rank}};
  auto is_same = [&](const Rule& other) { return other.part == rule.part; };
  if (rule_count < kMaxRules && std::none_of(rules, rules + rule_count, is_same)) {
    Py_INCREF(part);  // never released
    rules[rule_count] = rule;
    publish(rule_count, rule_count + 1);
  }
  Py_RETURN_NONE;
}

PyObject* py_switch(PyObject*, PyObject* on) {
  publish(records_sites, on == Py_True);
  Py_RETURN_NONE;
}

// An exiting interpreter frees the frames of daemon threads, which may still be running ops.
PyObject* py_wait_for_readers(PyObject*, PyObject*) {
  auto is_reading = [](const ThreadState& thread) { return load(thread.is_reading_frames); };
  for (int waited_ms = 0; waited_ms < 200; ++waited_ms) {
    usleep(1000);  // at least once, so that a flag that has just been set can be seen
    if (std::none_of(first_thread(), end_of_threads(), is_reading)) break;
  }
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"set_layout", py_set_layout, METH_O, nullptr},
    {"checked_frames", py_checked_frames, METH_NOARGS, nullptr},
    {"peek", py_peek, METH_VARARGS, nullptr},
    {"add_rule", py_add_rule, METH_VARARGS, nullptr},
    {"switch", py_switch, METH_O, nullptr},
    {"wait_for_readers", py_wait_for_readers, METH_NOARGS, nullptr},
    {},
};

const NativePart part("sites", functions);

}  // namespace

BreakdownId site_under_gil() {
  return load(records_sites) && Py_IsInitialized() ? current_site() : BreakdownId{kNoBreakdown};
}

BreakdownId current_line(ThreadState& thread) {
  BreakdownId line = kNoBreakdown;
  with_frames(thread, [&] { line = current_site(); });
  return line;
}

uintptr_t innermost_code(ThreadState& thread) {
  uintptr_t code = 0;
  with_frames(thread, [&] {
    if (const Frame frame = Frame::innermost(); frame.exists()) code = frame.code();
  });
  return code;
}

void locate_op(ThreadState& thread, OpFrame& frame) {
  const OpenNode* node = open_node(thread);
  // A node calls layers to compute a checkpoint's forward again.
  const bool is_nodes_own = node != nullptr && thread.open_layers <= node->outer_layers;
  with_frames(thread, [&] {
    frame.breakdowns[static_cast<uint8_t>(Breakdown::kSite)] = current_site(node);
    frame.breakdowns[static_cast<uint8_t>(Breakdown::kModule)] =
        is_nodes_own ? node->origin.layer : current_layer(thread);
  });
}

}  // namespace opprof
