/* Small definitions that every part uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PACKED __attribute__((packed))
#define COLD __attribute__((cold, noinline))
#define HOT_INLINE static inline __attribute__((always_inline))
#define EXPORT __attribute__((visibility("default")))
/* On a variable's declaration, saves the hot path a load through the global offset table. */
#define HIDDEN __attribute__((visibility("hidden")))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
/* Reached through a TLS descriptor: cheap when preloaded, and dlopen needs none of glibc's static reserve. */
#define THREAD_LOCAL __thread

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
