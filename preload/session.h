#pragma once

#include "preload/process/mode.h"
