// Names to small ids. Looked up by content, because frameworks reuse the addresses of their names.
#pragma once

#include <string_view>

#include "base/hash_index.h"
#include "layout.h"

namespace opprof {

using NameId = uint16_t;

// Takes no lock for a known name. With the table full, a new name gets overflow_name()'s id.
NameId intern_name(std::string_view text, Framework framework, Span span);

std::string_view text_of(NameId name);

// The name under which calls are counted when there is no room for their own.
NameId overflow_name(Framework framework, Span span);
NameId overflow_name(NameId name);

bool names_are_filling_up();

// Empties the table but for the reserved names. Every id that is kept elsewhere becomes void.
void reset_names();

void copy_names_to(Segment& other);

}  // namespace opprof
