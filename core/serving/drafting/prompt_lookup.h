#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace tf::core {

// Prompt-lookup drafting: finds a stream's last few tokens earlier in the same stream, and drafts what followed there.
// It scores its guess at every token, drafted or not, so it learns how far to trust a match at no cost in rows.
class PromptLookup {
 public:
  // `tokens` extends what the last call saw. The work is in proportion to what is new.
  void follow(std::span<const int32_t> tokens);

  // For each of up to `depth` drafts, the chance that it and all before it are right. Empty without a match.
  std::vector<double> chances(uint32_t depth) const;
  // `tokens` as last followed. A copy that runs into the end goes on through its own drafts.
  std::vector<int32_t> drafts(std::span<const int32_t> tokens, uint32_t depth) const;

 private:
  struct Score {
    double hits = 0;
    double trials = 0;
  };

  void index_through(std::span<const int32_t> tokens, size_t end);
  void find_match(std::span<const int32_t> tokens);
  void score(int32_t guess, int32_t token);
  size_t slot(std::span<const int32_t> tokens, size_t end, size_t length) const;

  std::vector<uint32_t> ends_;  // by the hash of a run of tokens, where it last ended; 0 for nowhere
  size_t indexed_ = 0;          // runs that end here or before are in `ends_`
  size_t seen_ = 0;
  size_t source_ = 0;              // the token to copy next
  size_t matched_ = 0;             // how many before it equal the stream's last; 0 for no match
  std::array<Score, 5> scores_{};  // by the length of the match: from 2, 4, 8, 16 and 32
};

}  // namespace tf::core
