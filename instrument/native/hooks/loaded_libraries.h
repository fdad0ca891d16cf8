// Redirects the calls that one loaded library makes to another.
#pragma once

#include <link.h>

#include <cstdint>

namespace opprof {

// Calls `visit` on each loaded library, which cannot be unloaded meanwhile.
template <typename Visit>
void for_each_library(Visit visit) {
  const auto each = [](dl_phdr_info* library, size_t, void* function) {
    (*static_cast<Visit*>(function))(*library);
    return 0;
  };
  dl_iterate_phdr(each, &visit);
}

// Replaces a word in a library. Does nothing if it is no longer `expected`, or if its page cannot
// be made writable.
void replace_word(uintptr_t* word, uintptr_t expected, uintptr_t value);

// Does the same without the loader's lock, given what protection_of() returned for the word.
void replace_word(uintptr_t* word, uintptr_t expected, uintptr_t value, int protection);
int protection_of(uintptr_t* word);

// Returns the slot through which the library calls a function, or null.
uintptr_t* find_slot(const dl_phdr_info& library, const char* name);

// Whether the library depends on one whose name begins with `prefix`.
bool is_linked_to(const dl_phdr_info& library, const char* prefix);

// Makes the library's calls of a function go to another. The library must be loaded in full.
void redirect_calls(const dl_phdr_info& library, const char* name, uintptr_t replacement);

// Redirects only the calls that the loader has already bound to `original`.
void redirect_bound_calls(const dl_phdr_info& library, uintptr_t original, uintptr_t replacement);

// Returns the entry of a symbol that the library defines, or null. dladdr might return an alias.
ElfW(Sym) * find_symbol(const dl_phdr_info& library, const char* name);

}  // namespace opprof
