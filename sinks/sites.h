#pragma once

#include "sinks/site_names.h"
