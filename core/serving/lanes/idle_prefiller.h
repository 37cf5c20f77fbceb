#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "core/plugins/language_instance.h"
#include "core/serving/cache/prompt_cache.h"
#include "core/serving/request.h"

namespace tf::core {

// Prefills a chat's expected next prompt while no request is open, and leaves the state in the prompt cache. The state
// that the reply itself left cannot be used, as it was made in decode arithmetic.
class IdlePrefiller {
 public:
  IdlePrefiller(LanguageInstance& instance, PromptCache& cache) : instance_(instance), cache_(cache) {}
  IdlePrefiller(const IdlePrefiller&) = delete;
  IdlePrefiller& operator=(const IdlePrefiller&) = delete;
  ~IdlePrefiller() { yield(); }

  // `tokens` are a finished request's prompt and reply.
  void add(std::vector<int32_t> tokens, RowRuns rows, std::string cache_scope, NextPrompt next_prompt);
  bool has_work() const { return !jobs_.empty(); }
  // One short piece of work. Every lane must be free.
  void step();
  // Frees the lane. The interrupted job starts again at a later step.
  void yield();

 private:
  struct Job {
    std::vector<int32_t> tokens;
    RowRuns rows;
    std::string cache_scope;
    NextPrompt next_prompt;         // until it has been applied to `tokens`
    std::vector<int32_t> key = {};  // from then on
  };

  bool predict_prompt(Job& job) const;
  // False when the job is done.
  bool advance(Job& job);
  bool is_superseded(const Job& job) const;
  void prefill_piece(const Job& job, uint32_t end);

  LanguageInstance& instance_;
  PromptCache& cache_;
  std::deque<Job> jobs_;                    // the newest, and first to be read, last
  std::vector<std::vector<int32_t>> done_;  // the keys of jobs newer than all of those
  bool has_lane_ = false;
  uint32_t fed_ = 0;
  uint32_t piece_rows_ = 64;
};

}  // namespace tf::core
