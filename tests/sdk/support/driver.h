#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sdk/engine/engine.h"

namespace tf::sdk::test {

using Tokens = std::vector<int32_t>;
using Logits = std::vector<float>;  // [rows, vocab]

struct Window {
  uint32_t lane;
  Tokens tokens;
};

inline tf_generate_config generate_config(uint32_t lanes, uint32_t context, uint64_t pool_tokens) {
  return {TF_GENERATE_CONFIG_SIZE, lanes, context, pool_tokens};
}

inline void read_piece(Engine& engine, uint32_t lane, std::span<const int32_t> tokens) {
  engine.prompt({TF_PIECE_SIZE, lane, static_cast<uint32_t>(tokens.size()), tokens.data()});
}

// Submits and collects a greedy round, and returns each window's logits.
inline std::vector<Logits> run_round(Engine& engine, const std::vector<Window>& windows) {
  const tf_sampling greedy{TF_SAMPLING_SIZE, 0, 0, 1, 0, 0};
  std::vector<Logits> logits(windows.size());
  std::vector<Tokens> drawn(windows.size());
  std::vector<tf_window> structs(windows.size());
  std::vector<const tf_window*> pointers;
  for (size_t i = 0; i < windows.size(); ++i) {
    const auto rows = static_cast<uint32_t>(windows[i].tokens.size());
    logits[i].resize(size_t{rows} * engine.model().vocab());
    drawn[i].resize(rows);
    structs[i] = {TF_WINDOW_SIZE,  windows[i].lane, rows, windows[i].tokens.data(), &greedy,
                  drawn[i].data(), logits[i].data()};
    pointers.push_back(&structs[i]);
  }
  engine.submit(pointers);
  engine.collect();
  return logits;
}

}  // namespace tf::sdk::test
