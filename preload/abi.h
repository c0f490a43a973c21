/* The library's side of zprof.h. */
#pragma once

#define ZPROF_BUILDING_LIBRARY
#include "preload/include/zprof.h"

#include <stdbool.h>

/* Tells programs built with the header whether their events go anywhere. */
void abi_set_enabled(bool enabled);
