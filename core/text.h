/* Users' bytes as text. */
#pragma once

#include "core/base.h"

/* A copy on the heap that is valid UTF-8: each byte that is not becomes U+FFFD. NULL if `text` is valid as it is. */
char *text_repair(const char *text);
/* A valid copy in either case. */
char *text_copy_valid(const char *text);
/* Whether `wanted` is the demangled name `text` less its return type, some scopes, its template or its arguments. */
bool text_names_function(const char *wanted, const char *text);
