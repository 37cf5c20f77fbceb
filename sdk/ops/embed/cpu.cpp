#include "sdk/ops/embed/cpu.h"

namespace tf::sdk::cpu {

void embed(const Matrix& table, std::span<const int32_t> tokens, Rows out) {
  for (size_t row = 0; row < tokens.size(); ++row) {
    decode_row(table, static_cast<uint32_t>(tokens[row]), out[row].data());
  }
}

}  // namespace tf::sdk::cpu
