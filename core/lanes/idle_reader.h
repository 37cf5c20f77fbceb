#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "core/cache/prompt_cache.h"
#include "core/lanes/generator.h"
#include "core/lanes/request.h"

namespace tf::core {

// A reply is made in decode arithmetic, so its state cannot serve a prompt. While no request is open, this reads what
// each recent request's successor will start with, in prompt arithmetic, and leaves that state in the cache.
class IdleReader {
 public:
  IdleReader(Generator& generator, PromptCache& cache) : generator_(generator), cache_(cache) {}
  IdleReader(const IdleReader&) = delete;
  IdleReader& operator=(const IdleReader&) = delete;
  ~IdleReader() { yield(); }

  // `tokens` are a finished request's prompt and reply.
  void add(std::vector<int32_t> tokens, RowRuns rows, NextPrompt next_prompt);
  bool has_work() const { return !jobs_.empty(); }
  // One short piece of work. Every lane must be free.
  void step();
  // Frees the lane. The interrupted job starts again at a later step.
  void yield();

 private:
  struct Job {
    std::vector<int32_t> tokens;
    RowRuns rows;
    NextPrompt next_prompt;         // until it has been applied to `tokens`
    std::vector<int32_t> key = {};  // from then on
  };

  bool foresee(Job& job) const;
  // False when the job is done.
  bool advance(Job& job);
  bool is_superseded(const Job& job) const;
  void read_piece(const Job& job, uint32_t end);

  Generator& generator_;
  PromptCache& cache_;
  std::deque<Job> jobs_;                    // the newest, and first to be read, last
  std::vector<std::vector<int32_t>> done_;  // the keys of jobs newer than all of those
  bool has_lane_ = false;
  uint32_t fed_ = 0;
  uint32_t piece_rows_ = 64;
};

}  // namespace tf::core
