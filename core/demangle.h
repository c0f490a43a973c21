/* Symbols as the source spells them. */
#pragma once

#include "core/base.h"

/* On the heap. NULL unless it is mangled as C++, Rust or a procedure of a gfortran module is. */
char *symbol_demangle(const char *symbol, bool with_parameters);
/* Without its version, and without the suffixes of the parts and copies that a compiler makes of one function. */
size_t symbol_plain_length(const char *symbol);
