#pragma once

#include <boost/json/value.hpp>
#include <random>
#include <string>

#include "host/bench/options.h"
#include "host/bench/stream.h"

namespace tf::bench {

struct Cell {
  std::string prompt;    // code, chat or mixed
  std::string sampling;  // greedy, top-k or top-p
  int streams = 1;
};

enum class Drafts : bool { kServersChoice, kOff };

// What a cell's stream asks. It does not depend on the cell's level, so one solo run serves every level.
Post decode_request(const Options& options, const Cell& cell, int stream, int tokens,
                    Drafts drafts = Drafts::kServersChoice);

// Asks for one token after a text or a list of ids.
Post cold_request(const Options& options, boost::json::value prompt);

// A greedy turn of a chat.
Post chat_request(const Options& options, const boost::json::array& messages, int tokens);

// Made-up words, which no prompt cache has seen.
std::string random_words(size_t count, std::mt19937_64& random);

}  // namespace tf::bench
