/* The library's side of zprof.h. */
#pragma once

#include "preload/process/exported.h"

#include <stdbool.h>

/* Tells programs built with the header whether their events go anywhere. */
void abi_set_enabled(bool enabled);
