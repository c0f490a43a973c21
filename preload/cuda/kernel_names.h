/* The names of the kernels that hooks see launched, by host stub or by cudaKernel_t. */
#pragma once

#include "core/records.h"

/* `mangled` must last as long as the stub: most kernels are never launched, so it is read only when one is. */
void kernel_name_add(const void *stub, const char *mangled);
/* Gives a handle its stub's name. */
void kernel_name_share(const void *handle, const void *stub);
/* 0 if it is not known. Takes no lock. */
name_id kernel_name_find(const void *key);
void kernel_names_after_fork(void);
