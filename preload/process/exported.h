/* zprof.h for the files that define its functions. */
#pragma once

#define ZPROF_BUILDING_LIBRARY
#include "preload/include/zprof.h"
