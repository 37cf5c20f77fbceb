// A subject's engine, and ways to run streams through it.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "tests/sdk/support/driver.h"
#include "tests/sdk/support/random_drafters.h"
#include "tests/sdk/support/target_suite.h"

namespace tf::sdk::test {

struct Stream {
  Tokens prompt;
  Tokens reply;  // fed through windows
  Logits logits;
  size_t read = 0;
  size_t kept = 0;
};

// As many as the widest drafts fill half a round with.
inline constexpr uint32_t kBusyLanes = 16;

class Rig {
 public:
  Rig(const Subject& subject, uint32_t lanes, uint32_t threads = 1, DrafterKind drafter = DrafterKind::kNone,
      uint32_t pass_rows = 0)
      : random(7),
        device(subject.open_device(threads)),
        config(generate_config(lanes, context(subject), uint64_t{lanes} * context(subject), pass_rows)),
        engine(random_model(random, subject.shape, drafter), *subject.target, device->abi(), config) {}

  Stream new_stream(size_t prompt_tokens, size_t reply_tokens = Subject::kReplyTokens) {
    return {random.tokens(prompt_tokens, vocab()), random.tokens(reply_tokens, vocab()), {}};
  }

  void read(uint32_t lane, Stream& stream, size_t most) {
    const size_t rows = std::min(most, stream.prompt.size() - stream.read);
    read_piece(engine, lane, std::span(stream.prompt).subspan(stream.read, rows));
    stream.read += rows;
  }

  // The stream's next `right` tokens, then drafts that will be turned down.
  Window window(uint32_t lane, const Stream& stream, uint32_t right, uint32_t rows) {
    Window window{lane, random.tokens(rows, vocab())};
    std::copy_n(&stream.reply[stream.kept], right, window.tokens.begin());
    return window;
  }

  void keep(uint32_t lane, Stream& stream, uint32_t rows, const Logits& logits) {
    engine.keep(lane, rows);
    stream.logits.insert(stream.logits.end(), logits.data(), logits.data() + size_t{rows} * vocab());
    stream.kept += rows;
  }

  // Alone in lane 0. `next_piece` gives a piece's rows, and `next_window` a window's kept rows and all its rows.
  template <typename NextPiece, typename NextWindow>
  Logits run(const Stream& original, const NextPiece& next_piece, const NextWindow& next_window) {
    Stream stream{original.prompt, original.reply, {}};
    engine.open_lane(0);
    while (stream.read < stream.prompt.size()) read(0, stream, next_piece());
    while (stream.kept < stream.reply.size()) {
      const auto [wanted, rows] = next_window();
      const uint32_t right = std::min<size_t>(wanted, stream.reply.size() - stream.kept);
      keep(0, stream, right, run_round(engine, {window(0, stream, right, rows)})[0]);
    }
    engine.close_lane(0);
    return stream.logits;
  }

  Logits run_plainly(const Stream& stream) { return run(stream, whole_pieces(), single_rows); }

  std::function<uint32_t()> whole_pieces() const {
    return [rows = engine.plan().piece_rows] { return rows; };
  }
  static std::pair<uint32_t, uint32_t> single_rows() { return {1, 1}; }
  uint32_t vocab() const { return engine.model().vocab(); }

  static uint32_t context(const Subject& subject) {
    return (subject.prompt_tokens + Subject::kReplyTokens + kMaxWindowRows + kPageTokens) / kPageTokens * kPageTokens;
  }

  RandomWeights random;
  std::unique_ptr<TestDevice> device;
  tf_generate_config config;
  Engine engine;
};

inline testing::AssertionResult same_bits(const Logits& found, const Logits& plain, size_t vocab) {
  if (found.size() != plain.size() || plain.empty()) return testing::AssertionFailure() << "the sizes differ";
  for (size_t i = 0; i < plain.size(); ++i) {
    if (std::isfinite(plain[i]) && std::bit_cast<uint32_t>(found[i]) == std::bit_cast<uint32_t>(plain[i])) continue;
    return testing::AssertionFailure() << "reply row " << i / vocab << ", id " << i % vocab << ": " << found[i]
                                       << " against " << plain[i];
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult same_stages(const std::vector<Stage>& found, const std::vector<Stage>& plain) {
  if (found.size() != plain.size()) return testing::AssertionFailure() << "the counts of stages differ";
  const auto first = std::ranges::mismatch(found, plain).in1;
  if (first == found.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << first->name << " is the first stage to differ";
}

}  // namespace tf::sdk::test
