// VRAMPOOL_ALLOC_CONF, which takes a value of PYTORCH_CUDA_ALLOC_CONF as it is.
#pragma once

#include <string>

#include "config/settings.h"

namespace vrampool::config {

constexpr const char* kAllocConfVariable = "VRAMPOOL_ALLOC_CONF";

void applyAllocConf(const std::string& text, Settings& settings, const WarningSink& warn);

}  // namespace vrampool::config
