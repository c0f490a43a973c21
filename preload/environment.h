#pragma once

#include "preload/process/environment.h"
