// What the tower's contract cases share.
#pragma once

#include "sdk/contract/op.h"

namespace tf::radio {

using namespace sdk::contract;

inline constexpr uint32_t kLargestPassRows = 13322;  // 2048 x 1664 pixels, and the prefix
inline constexpr uint32_t kSquarePassRows = 1034;    // 512 x 512

// Rounds the table, so that a reference reads what the kernel does, and places it.
inline const uint16_t* bf16_input(Trial& trial, Table& table) {
  trial.round(table, Type::kBF16);
  return trial.input(table, Layout::kBf16).as<uint16_t>();
}

}  // namespace tf::radio
