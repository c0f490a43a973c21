/* Tells the program's own native functions from the system's and a package's, for any sampler. */
#pragma once

#include "core/base.h"

bool module_is_of_system(const char *name, const char *path);
/* FUNCTION_IS_SYSTEM, FUNCTION_IS_INSTALLED or 0. The symbol and the source file may be NULL. */
uint32_t function_flags_of(const char *symbol, const char *file, const char *module_path, bool is_in_system_module);
