#include "cuda/cupti/hooks.h"

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <utility>

#include "base/atomics.h"
#include "cuda/collector.h"
#include "cuda/cupti/library.h"
#include "cuda/cupti/tools.h"
#include "hooks/got.h"
#include "hooks/loaded_libraries.h"

namespace opprof {
namespace {

struct Function {
  const char* name;
  Effect effect;
  size_t kind_argument = 0;
};

// None of these functions takes more than six integer arguments.
constexpr Function kFunctions[] = {
    {"cuptiSubscribe", Effect::kSubscribes},
    {"cuptiSubscribe_v2", Effect::kSubscribesV2},
    {"cuptiUnsubscribe", Effect::kUnsubscribes},
    {"cuptiFinalize", Effect::kFinalises},
    {"cuptiSetThreadIdType", Effect::kConfigures},
    {"cuptiActivitySetAttribute", Effect::kConfigures},
    {"cuptiActivitySetAttribute_v2", Effect::kConfigures},
    {"cuptiActivityEnableHWTrace", Effect::kConfigures},
    {"cuptiActivityRegisterTimestampCallback", Effect::kConfigures},
    {"cuptiActivityRegisterCallbacks", Effect::kRegistersBuffers},
    {"cuptiActivityRegisterCallbacks_v2", Effect::kConfigures},
    {"cuptiActivityEnable", Effect::kEnables},
    {"cuptiActivityEnable_v2", Effect::kEnables, 1},
    {"cuptiActivityEnableAndDump", Effect::kEnables},
    {"cuptiActivityEnableContext", Effect::kEnables, 1},
    {"cuptiActivityDisable", Effect::kDisables},
    {"cuptiActivityDisable_v2", Effect::kDisables, 1},
    {"cuptiActivityDisableContext", Effect::kDisables, 1},
    {"cuptiProfilerInitialize", Effect::kStartsProfiler},
    {"cuptiProfilerDeInitialize", Effect::kStopsProfiler},
};
constexpr size_t kFunctionCount = std::size(kFunctions);
constexpr size_t kMaxCopies = 4;

// These libraries are not linked to libcupti, but look its functions up and keep the addresses.
constexpr const char* kDlsymUsers[] = {"libproton",      "libphi",          "libpaddle",
                                       "cupti.",         "xla_cuda_plugin", "libtensorflow",
                                       "_mosaic_gpu_ext"};

// These libraries can load a copy of libcupti and use it at once, so their dlsym is hooked.
struct Loader {
  const char* name;
  bool is_hooked;
} loaders[] = {{"libproton", false}, {"_ctypes.", false}};

struct Copy {
  void* handle;
  uintptr_t originals[kFunctionCount];
} copies[kMaxCopies];

int forward_call(size_t index, const std::array<uintptr_t, 6>& arguments) {
  const Copy& copy = copies[index / kFunctionCount];
  const Function& function = kFunctions[index % kFunctionCount];
  const ToolCall tool_call{function.effect, copy.handle, &arguments[function.kind_argument]};
  const bool is_tracked = begin_tool_call(tool_call);
  const int result = call<int>(copy.originals[index % kFunctionCount], arguments[0], arguments[1],
                               arguments[2], arguments[3], arguments[4], arguments[5]);
  if (is_tracked) end_tool_call(tool_call, result == CUPTI_SUCCESS);
  return result;
}

template <size_t kIndex>
int hook(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f) {
  return forward_call(kIndex, {a, b, c, d, e, f});
}

template <size_t... kIndexes>
uintptr_t hook_number(size_t index, std::index_sequence<kIndexes...>) {
  const uintptr_t all[] = {reinterpret_cast<uintptr_t>(hook<kIndexes>)...};
  return all[index];
}

uintptr_t hook_for(const Copy& copy, size_t function) {
  const size_t index = static_cast<size_t>(&copy - copies) * kFunctionCount + function;
  return hook_number(index, std::make_index_sequence<kMaxCopies * kFunctionCount>{});
}

void redirect_symbols(Copy& copy) {
  for (size_t function = 0; function < kFunctionCount; ++function) {
    void* original = dlsym(copy.handle, kFunctions[function].name);
    Dl_info place;
    void* entry = nullptr;
    if (original == nullptr || !dladdr1(original, &place, &entry, RTLD_DL_SYMENT)) continue;
    if (entry == nullptr || strcmp(place.dli_sname, kFunctions[function].name) != 0) continue;
    publish(copy.originals[function], reinterpret_cast<uintptr_t>(original));
    uintptr_t& offset = static_cast<ElfW(Sym)*>(entry)->st_value;
    replace_word(&offset, offset, offset + hook_for(copy, function) - copy.originals[function]);
  }
}

bool uses_cupti(const dl_phdr_info& library) {
  const auto matches = [&](const char* name) {
    return starts_with(file_name(library.dlpi_name), name);
  };
  if (is_cupti(library.dlpi_name)) return false;
  return std::any_of(std::begin(kDlsymUsers), std::end(kDlsymUsers), matches) ||
         is_linked_to(library, "libcupti");
}

// Replaces the addresses of hooked functions in one writable segment, which holds both the GOT and
// any addresses that the library has looked up. The scan reads the padding between variables, which
// a sanitizer would report.
[[gnu::no_sanitize_address]] void redirect_words(const Copy& copy, uintptr_t start, uintptr_t end) {
  uintptr_t lowest = UINTPTR_MAX, highest = 0;
  for (const uintptr_t original : copy.originals) {
    if (original != 0) lowest = std::min(lowest, original);
    highest = std::max(highest, original);
  }
  constexpr uintptr_t kSize = sizeof(uintptr_t);
  for (uintptr_t at = (start + kSize - 1) / kSize * kSize; at + kSize <= end; at += kSize) {
    auto* word = reinterpret_cast<uintptr_t*>(at);
    const uintptr_t value = *word;
    if (value < lowest || value > highest) continue;
    for (size_t function = 0; function < kFunctionCount; ++function) {
      if (value == copy.originals[function]) replace_word(word, value, hook_for(copy, function));
    }
  }
}

void redirect_known_addresses(const Copy& copy) {
  for_each_library([&](const dl_phdr_info& library) {
    if (!uses_cupti(library)) return;
    for (int index = 0; index < library.dlpi_phnum; ++index) {
      const auto& area = library.dlpi_phdr[index];
      if (area.p_type != PT_LOAD || !(area.p_flags & PF_W)) continue;
      const uintptr_t start = library.dlpi_addr + area.p_vaddr;
      redirect_words(copy, start, start + area.p_memsz);
    }
  });
}

// Returns the handle of the nth library with this prefix once it has finished loading, or null. The
// handle is never closed, so the library stays loaded.
void* open_loaded(const char* prefix, size_t nth) {
  char path[PATH_MAX];
  return find_loaded(prefix, path, nth) ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

void* hook_cupti_and_look_up(void* library, const char* name) {
  if (starts_with(name, "cupti")) hook_cupti();
  return dlsym(library, name);
}

void redirect_dlsym(const Loader& loader, decltype(&hook_cupti_and_look_up) target) {
  for_each_library([&](const dl_phdr_info& library) {
    if (!starts_with(file_name(library.dlpi_name), loader.name)) return;
    redirect_calls(library, "dlsym", reinterpret_cast<uintptr_t>(target));
  });
}

void hook_loader(Loader& loader) {
  if (load(loader.is_hooked) || open_loaded(loader.name, 0) == nullptr) return;
  if (replace(loader.is_hooked, false, true)) redirect_dlsym(loader, hook_cupti_and_look_up);
}

// No lock is taken, since the caller may hold the loader's.
void hook_copy(void* handle) {
  for (Copy& copy : copies) {
    if (replace<void*>(copy.handle, nullptr, handle)) {
      redirect_symbols(copy);
      // dlopen waits for any library that is being loaded, whose GOT must not be made read-only too
      // early.
      open_loaded("libcupti", 0);
      redirect_known_addresses(copy);
    }
    if (load(copy.handle) == handle) return;
  }
}

}  // namespace

void hook_cupti() {
  for (Loader& loader : loaders) hook_loader(loader);
  for (size_t nth = 0; void* handle = open_loaded("libcupti", nth); ++nth) hook_copy(handle);
  dlerror();  // older versions lack some of the functions
}

void unhook_dlsym() {
  for (Loader& loader : loaders) {
    if (replace(loader.is_hooked, true, false)) redirect_dlsym(loader, dlsym);
  }
}

}  // namespace opprof
