#pragma once

#include "preload/sites/capture.h"
