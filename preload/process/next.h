/* Reaches the definition of a libc function that zprof's own hides: libc's, or another interposer's. */
#pragma once

#include <dlfcn.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))
