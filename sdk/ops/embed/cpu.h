#pragma once

#include <cstdint>
#include <span>

#include "sdk/formats/weights.h"
#include "sdk/ops/rows.h"

namespace tf::sdk::cpu {

// out: [tokens, table.cols].
void embed(const Matrix& table, std::span<const int32_t> tokens, Rows out);

}  // namespace tf::sdk::cpu
