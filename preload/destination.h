#pragma once

#include "preload/process/destination.h"
