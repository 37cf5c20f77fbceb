#include "host/bench/workload.h"

#include <array>
#include <boost/json/serialize.hpp>
#include <string_view>
#include <utility>

namespace tf::bench {
namespace {

namespace json = boost::json;

constexpr int kFirstSeed = 1234;

// They differ in their last tokens too, which sway the routing most.
constexpr std::array<std::string_view, 16> kCode = {
    "# A least-recently-used cache, with tests.\nfrom collections import OrderedDict\n\nclass",
    "// Parses a CSV file with quoted fields.\n#include <string>\n#include <vector>\n\nstd",
    "// Dijkstra's shortest paths with a binary heap.\nuse std::collections::BinaryHeap;\n\npub fn",
    "// An HTTP server that limits each client's request rate.\npackage main\n\nimport (",
    "-- Tables and monthly reports for a lending library.\nCREATE TABLE",
    "// A to-do list component with filters and undo.\nexport default function",
    "#!/bin/bash\n# Rotates and compresses log files older than a week.\nset",
    "/** A thread-safe bounded queue. */\npublic final class BoundedQueue<T> {",
    "# Trains a two-layer network on XOR, with NumPy alone.\nimport numpy as np\n\ndef",
    "/* A memory allocator with a free list. */\n#include <stddef.h>\n\ntypedef struct",
    "-- A parser and evaluator for arithmetic.\nmodule Calculator where\n\ndata",
    "<!-- A sign-up form that validates its fields. -->\n<!DOCTYPE html>",
    "# Builds, tests and publishes a library.\nname: release\njobs:",
    "# A bank account with transfers and a statement.\nclass Account\n  attr_reader",
    "// Conway's Game of Life on a wrapping grid.\ninterface Grid {\n  readonly",
    "% Solves the heat equation by finite differences.\nsteps = 500;\nfor",
};

constexpr std::array<std::string_view, 16> kQuestions = {
    "Explain in detail why the sea has two tides a day.",
    "Write a long story about a lighthouse keeper who collects clocks.",
    "Plan a week of vegetarian dinners, with a shopping list.",
    "How does a compiler turn source code into a program? Go step by step.",
    "Compare renting a flat with buying one, at length.",
    "Describe how the printing press changed Europe.",
    "Teach me the rules of chess and three good openings.",
    "Draft a long letter asking the council for a safer cycle path.",
    "What happens in the body during a marathon, hour by hour?",
    "Prove that there are infinitely many primes, in two different ways.",
    "Write a travel guide to ten days in Japan by train.",
    "How do bees choose a new nest? Give the full picture.",
    "Write a ballad of twelve verses about a winter crossing.",
    "Lay out a business plan for a small bakery.",
    "Explique en détail comment on fabrique le fromage.",
    "Give a beginner a thorough introduction to jazz harmony.",
};

Post make_request(const Options& options, const char* path, json::object body, int tokens) {
  body["model"] = options.model;
  body["max_tokens"] = tokens;
  body["ignore_eos"] = true;
  body["stream"] = true;
  body["stream_options"].emplace_object()["include_usage"] = true;
  // With ids, a token that prints as nothing still shows when it arrived.
  body["return_token_ids"] = true;
  return {path, json::serialize(body)};
}

}  // namespace

Post decode_request(const Options& options, const Cell& cell, int stream, int tokens, Drafts drafts) {
  json::object body;
  body["temperature"] = cell.sampling == "greedy" ? 0 : 1;
  if (cell.sampling != "greedy") {
    body["top_k"] = cell.sampling == "top-k" ? 20 : -1;
    body["top_p"] = 0.95;
    body["seed"] = kFirstSeed + stream;
  }
  if (drafts == Drafts::kOff) body["draft"] = false;

  const size_t index = options.shared_prompt ? 0 : stream;
  const size_t lap = index / kCode.size();
  std::string text = lap == 0 ? "" : "Version " + std::to_string(lap + 1) + "\n";
  if (cell.prompt == "code" || (cell.prompt == "mixed" && stream % 2 == 0)) {
    body["prompt"] = text.append(kCode[index % kCode.size()]);
    return make_request(options, "/v1/completions", std::move(body), tokens);
  }
  text += kQuestions[index % kQuestions.size()];
  body["messages"].emplace_array().emplace_back(json::object{{"role", "user"}, {"content", text}});
  body["chat_template_kwargs"].emplace_object()["enable_thinking"] = false;
  return make_request(options, "/v1/chat/completions", std::move(body), tokens);
}

Post cold_request(const Options& options, json::value prompt) {
  json::object body;
  body["prompt"] = std::move(prompt);
  body["temperature"] = 0;
  return make_request(options, "/v1/completions", std::move(body), 1);
}

Post chat_request(const Options& options, const json::array& messages, int tokens) {
  json::object body;
  body["messages"] = messages;
  body["temperature"] = 0;
  return make_request(options, "/v1/chat/completions", std::move(body), tokens);
}

std::string random_words(size_t count, std::mt19937_64& random) {
  constexpr std::string_view kConsonants = "bcdfghklmnprstvw";
  constexpr std::string_view kVowels = "aeiou";
  std::string text;
  for (size_t word = 0; word < count; ++word) {
    text += ' ';
    for (size_t left = 2 + random() % 5; left > 0; --left) {
      const std::string_view letters = left % 2 == 0 ? kVowels : kConsonants;
      text += letters[random() % letters.size()];
    }
  }
  return text;
}

}  // namespace tf::bench
