#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sdk/engine/engine.h"

namespace tf::sdk::test {

using Tokens = std::vector<int32_t>;
using Logits = std::vector<float>;  // [rows, vocab]

struct Window {
  uint32_t lane;
  Tokens tokens;
};

inline tf_generate_config generate_config(uint32_t lanes, uint32_t context, uint64_t pool_tokens,
                                          uint32_t pass_rows = 0) {
  return {TF_GENERATE_CONFIG_SIZE, lanes, context, pool_tokens, pass_rows};
}

inline tf_piece piece_of(uint32_t lane, std::span<const int32_t> tokens) {
  return {TF_PIECE_SIZE, lane, static_cast<uint32_t>(tokens.size()), tokens.data(), nullptr, nullptr, 0};
}

inline void read_piece(Engine& engine, uint32_t lane, std::span<const int32_t> tokens) {
  engine.prompt(piece_of(lane, tokens));
}

// Submits and collects a greedy round, in one pass with any pieces, and returns each window's logits.
inline std::vector<Logits> run_round(Engine& engine, const std::vector<Window>& windows,
                                     const std::vector<tf_piece>& pieces = {}) {
  const tf_sampling greedy{TF_SAMPLING_SIZE, 0, 0, 1, 0, 0};
  std::vector<Logits> logits(windows.size());
  std::vector<Tokens> drawn(windows.size());
  std::vector<tf_window> structs(windows.size());
  std::vector<const tf_window*> pointers;
  for (size_t i = 0; i < windows.size(); ++i) {
    const auto rows = static_cast<uint32_t>(windows[i].tokens.size());
    logits[i].resize(size_t{rows} * engine.model().vocab());
    drawn[i].resize(rows);
    structs[i] = {TF_WINDOW_SIZE,   windows[i].lane, rows,   windows[i].tokens.data(), &greedy, drawn[i].data(),
                  logits[i].data(), nullptr,         nullptr};
    pointers.push_back(&structs[i]);
  }
  std::vector<const tf_piece*> piece_pointers;
  piece_pointers.reserve(pieces.size());
  for (const tf_piece& piece : pieces) piece_pointers.push_back(&piece);
  engine.submit_pass(piece_pointers, pointers);
  engine.collect();
  return logits;
}

struct Ask {
  uint32_t lane;
  int32_t pending;
  uint32_t depth;
  tf_sampling sampling{TF_SAMPLING_SIZE, 0, 0, 1, 0, 0};
};

// Returns each lane's drafts.
inline std::vector<Tokens> propose(Engine& engine, const std::vector<Ask>& asks) {
  std::vector<Tokens> drafts(asks.size());
  std::vector<tf_proposal> structs(asks.size());
  std::vector<const tf_proposal*> pointers;
  for (size_t i = 0; i < asks.size(); ++i) {
    drafts[i].assign(asks[i].depth, -1);
    structs[i] = {TF_PROPOSAL_SIZE, asks[i].lane, asks[i].pending, asks[i].depth, &asks[i].sampling, drafts[i].data()};
    pointers.push_back(&structs[i]);
  }
  engine.propose(pointers);
  return drafts;
}

// What a trace reported. Integers are kept as floats, which hold them exactly.
struct Stage {
  std::string name;
  uint32_t width;
  std::vector<float> values;

  bool operator==(const Stage&) const = default;
};

template <typename Work>
std::vector<Stage> traced(Engine& engine, const Work& work) {
  std::vector<Stage> stages;
  engine.trace([&](const std::string& name, std::string_view dtype, const void* values, uint32_t rows, uint32_t cols) {
    const auto add = [&](const auto* first) { stages.push_back({name, cols, {first, first + size_t{rows} * cols}}); };
    dtype == "I32" ? add(static_cast<const int32_t*>(values)) : add(static_cast<const float*>(values));
  });
  work();
  engine.trace({});
  return stages;
}

}  // namespace tf::sdk::test
