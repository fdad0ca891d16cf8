#include "hooks/loaded_libraries.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "base/atomics.h"
#include "hooks/got.h"

namespace opprof {
namespace {

template <typename Visit>
void for_each_entry(const dl_phdr_info& library, ElfW(Sxword) tag, Visit visit) {
  for (int index = 0; index < library.dlpi_phnum; ++index) {
    const auto& area = library.dlpi_phdr[index];
    if (area.p_type != PT_DYNAMIC) continue;
    const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(library.dlpi_addr + area.p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) visit(entry->d_un.d_val);
    }
  }
}

uintptr_t value_of(const dl_phdr_info& library, ElfW(Sxword) tag) {
  uintptr_t found = 0;
  for_each_entry(library, tag, [&](uintptr_t value) { found = value; });
  return found;
}

// glibc has added the library's base to these entries; other loaders have not.
template <typename Item>
const Item* table_of(const dl_phdr_info& library, ElfW(Sxword) tag) {
  const uintptr_t value = value_of(library, tag);
  return reinterpret_cast<const Item*>(value < library.dlpi_addr ? value + library.dlpi_addr
                                                                 : value);
}

// A library that was built without a PLT has the slot among its other relocations.
template <typename Visit>
void for_each_slot(const dl_phdr_info& library, const char* name, Visit visit) {
  const char* names = table_of<char>(library, DT_STRTAB);
  const auto* symbols = table_of<ElfW(Sym)>(library, DT_SYMTAB);
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    const auto* slots = table_of<ElfW(Rela)>(library, table);
    const size_t count = value_of(library, size) / sizeof *slots;
    for (const auto* slot = slots; slot != slots + count; ++slot) {
      if (strcmp(names + symbols[ELF64_R_SYM(slot->r_info)].st_name, name) != 0) continue;
      visit(reinterpret_cast<uintptr_t*>(library.dlpi_addr + slot->r_offset));
    }
  }
}

}  // namespace

int protection_of(uintptr_t* word) {
  if (is_read_only(reinterpret_cast<const void**>(word))) return PROT_READ;
  int protection = PROT_READ;
  for_each_library([&](const dl_phdr_info& library) {
    for (int index = 0; index < library.dlpi_phnum; ++index) {
      const auto& area = library.dlpi_phdr[index];
      const uintptr_t offset = reinterpret_cast<uintptr_t>(word) - library.dlpi_addr - area.p_vaddr;
      if (area.p_type != PT_LOAD || offset >= area.p_memsz) continue;
      if (area.p_flags & PF_W) protection |= PROT_WRITE;
      if (area.p_flags & PF_X) protection |= PROT_EXEC;
    }
  });
  return protection;
}

void replace_word(uintptr_t* word, uintptr_t expected, uintptr_t value) {
  replace_word(word, expected, value, protection_of(word));
}

void replace_word(uintptr_t* word, uintptr_t expected, uintptr_t value, int protection) {
  const auto size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(word) & ~(size - 1));
  const bool is_locked = !(protection & PROT_WRITE);
  if (is_locked && mprotect(page, size, protection | PROT_WRITE) != 0) return;
  replace(*word, expected, value);
  if (is_locked) mprotect(page, size, protection);
}

bool is_linked_to(const dl_phdr_info& library, const char* prefix) {
  const char* names = table_of<char>(library, DT_STRTAB);
  bool is_linked = false;
  for_each_entry(library, DT_NEEDED, [&](uintptr_t offset) {
    is_linked |= strncmp(names + offset, prefix, strlen(prefix)) == 0;
  });
  return is_linked;
}

uintptr_t* find_slot(const dl_phdr_info& library, const char* name) {
  uintptr_t* found = nullptr;
  for_each_slot(library, name, [&](uintptr_t* slot) { found = found != nullptr ? found : slot; });
  return found;
}

void redirect_calls(const dl_phdr_info& library, const char* name, uintptr_t replacement) {
  for_each_slot(library, name, [&](uintptr_t* slot) { replace_word(slot, *slot, replacement); });
}

void redirect_bound_calls(const dl_phdr_info& library, uintptr_t original, uintptr_t replacement) {
  const auto* slots = table_of<ElfW(Rela)>(library, DT_JMPREL);
  const size_t count = value_of(library, DT_PLTRELSZ) / sizeof *slots;
  for (const auto* slot = slots; slot != slots + count; ++slot) {
    auto* word = reinterpret_cast<uintptr_t*>(library.dlpi_addr + slot->r_offset);
    if (load(*word) == original) replace_word(word, original, replacement);
  }
}

// The GNU hash table has a header, a Bloom filter, buckets, and then the symbols' chains.
ElfW(Sym) * find_symbol(const dl_phdr_info& library, const char* name) {
  if (value_of(library, DT_GNU_HASH) == 0) return nullptr;
  const auto* header = table_of<uint32_t>(library, DT_GNU_HASH);
  const uint32_t bucket_count = header[0], first_symbol = header[1], filter_words = header[2];
  const uint32_t* buckets = header + 4 + filter_words * (sizeof(uintptr_t) / sizeof(uint32_t));
  const uint32_t* chains = buckets + bucket_count;
  uint32_t hash = 5381;
  for (const char* character = name; *character != 0; ++character) {
    hash = hash * 33 + static_cast<uint8_t>(*character);
  }
  const char* names = table_of<char>(library, DT_STRTAB);
  auto* symbols = const_cast<ElfW(Sym)*>(table_of<ElfW(Sym)>(library, DT_SYMTAB));
  for (uint32_t index = buckets[hash % bucket_count]; index >= first_symbol; ++index) {
    if (strcmp(names + symbols[index].st_name, name) == 0) return &symbols[index];
    if (chains[index - first_symbol] & 1) break;  // the last of its bucket
  }
  return nullptr;
}

}  // namespace opprof
