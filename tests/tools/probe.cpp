#include "tests/tools/probe.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>
#include <map>

#include "core/device/sampler.h"

namespace tf::testing {
namespace {

namespace json = boost::json;

template <typename Number>
Number number_or(const json::object& object, const char* key, Number fallback) {
  const json::value* value = object.if_contains(key);
  return value == nullptr ? fallback : value->to_number<Number>();
}

std::vector<int32_t> read_tokens(const json::value& entry) {
  std::vector<int32_t> tokens;
  for (const json::value& token : entry.at("tokens").as_array()) tokens.push_back(token.to_number<int32_t>());
  return tokens;
}

core::Sampling read_sampling(const json::object& entry) {
  const json::value* value = entry.if_contains("sampling");
  const json::object fields = value == nullptr || value->is_null() ? json::object() : value->as_object();
  return {.temperature = number_or(fields, "temperature", 0.0F),
          .top_k = number_or(fields, "top_k", 0U),
          .top_p = number_or(fields, "top_p", 1.0F),
          .min_p = number_or(fields, "min_p", 0.0F),
          .seed = number_or(fields, "seed", uint64_t{0})};
}

struct Window {
  std::vector<int32_t> tokens;
  uint32_t keep = 0;
  core::Sampling sampling;
  tf_sampling abi_sampling{};
  std::vector<int32_t> drawn;
  std::vector<float> logits;
  tf_window abi{};
};

struct Proposal {
  tf_sampling sampling{};
  std::vector<int32_t> drafts;
  tf_proposal abi{};
};

// The first token that the steps from `first` on give to the lane; 0 if they give none.
int32_t next_token(const json::array& steps, size_t first, uint32_t lane) {
  for (size_t i = first; i < steps.size(); ++i) {
    for (const auto& [kind, body] : steps[i].as_object()) {
      if (!body.is_structured()) continue;
      for (const json::value& entry : body.is_array() ? body.get_array() : json::array(1, body)) {
        if (entry.at("lane").to_number<uint32_t>() != lane) continue;
        if (kind == "propose") return entry.at("pending").to_number<int32_t>();
        if (const std::vector<int32_t> tokens = read_tokens(entry); !tokens.empty()) return tokens.front();
      }
    }
  }
  return 0;
}

class Probe {
 public:
  explicit Probe(core::LanguageInstance& instance) : instance_(instance) {}
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;
  ~Probe() { instance_.trace(nullptr, nullptr); }

  void start_trace() {
    const auto record = [](void* user, const tf_tensor* values) {
      static_cast<Probe*>(user)->output(values->name, values->dtype, {values->shape, values->shape + values->rank},
                                        {static_cast<const std::byte*>(values->data), values->bytes});
    };
    if (!instance_.trace(record, this)) throw std::runtime_error("the plugin cannot trace");
  }

  TensorWriter run(const json::array& steps) {
    for (step_ = 0; step_ < steps.size(); ++step_) {
      try {
        run_step(steps);
      } catch (const std::exception& error) {
        throw std::runtime_error(fmt::format("step {}: {}", step_, error.what()));
      }
    }
    return std::move(outputs_);
  }

 private:
  void run_step(const json::array& steps) {
    const json::object& step = steps[step_].as_object();
    if (const json::value* opened = step.if_contains("open")) {
      instance_.open_lane(opened->to_number<uint32_t>());
      positions_[opened->to_number<uint32_t>()] = 0;
    } else if (const json::value* closed = step.if_contains("close")) {
      instance_.close_lane(closed->to_number<uint32_t>());
    } else if (const json::value* piece = step.if_contains("prompt")) {
      const auto lane = piece->at("lane").to_number<uint32_t>();
      std::vector<int32_t> tokens = read_tokens(*piece);
      tokens.push_back(next_token(steps, step_ + 1, lane));
      prompt(lane, std::span(tokens).first(tokens.size() - 1));
    } else if (const json::value* proposals = step.if_contains("propose")) {
      propose(proposals->as_array());
    } else if (const json::value* windows = step.if_contains("round")) {
      round(windows->as_array());
    } else {
      throw std::runtime_error("it is none of open, close, prompt, propose and round");
    }
  }

  void prompt(uint32_t lane, std::span<const int32_t> tokens) {
    positions_[lane] += tokens.size();
    while (!tokens.empty()) {
      const size_t rows = std::min<size_t>(tokens.size(), instance_.plan().max_piece_rows);
      instance_.prompt(lane, tokens.first(rows));
      tokens = tokens.subspan(rows);
    }
  }

  void propose(const json::array& entries) {
    std::vector<Proposal> proposals(entries.size());
    std::vector<const tf_proposal*> submitted;
    for (size_t i = 0; i < entries.size(); ++i) {
      const json::object& entry = entries[i].as_object();
      Proposal& proposal = proposals[i];
      const auto depth = entry.at("depth").to_number<uint32_t>();
      proposal.sampling = core::to_abi(read_sampling(entry));
      proposal.drafts.resize(depth);
      proposal.abi = {TF_PROPOSAL_SIZE,
                      entry.at("lane").to_number<uint32_t>(),
                      entry.at("pending").to_number<int32_t>(),
                      depth,
                      &proposal.sampling,
                      proposal.drafts.data()};
      submitted.push_back(&proposal.abi);
    }
    instance_.propose(submitted);
    for (const Proposal& proposal : proposals) {
      output("drafts", "I32", {proposal.drafts.size()}, std::as_bytes(std::span(proposal.drafts)));
    }
  }

  void round(const json::array& entries) {
    std::vector<Window> windows(entries.size());
    std::vector<const tf_window*> submitted;
    for (size_t i = 0; i < entries.size(); ++i) {
      read_window(entries[i], windows[i]);
      submitted.push_back(&windows[i].abi);
    }
    instance_.run_round(submitted);
    for (const Window& window : windows) {
      record_window(window);
      instance_.keep(window.abi.lane, window.keep);
      positions_[window.abi.lane] += window.keep;
    }
  }

  void read_window(const json::value& entry, Window& window) const {
    window.tokens = read_tokens(entry);
    const auto rows = static_cast<uint32_t>(window.tokens.size());
    window.keep = number_or(entry.as_object(), "keep", rows);
    window.sampling = read_sampling(entry.as_object());
    window.abi_sampling = core::to_abi(window.sampling);
    window.drawn.resize(rows);
    window.logits.resize(size_t{rows} * instance_.plan().vocab_size);
    window.abi = {TF_WINDOW_SIZE,
                  entry.at("lane").to_number<uint32_t>(),
                  rows,
                  window.tokens.data(),
                  &window.abi_sampling,
                  window.drawn.data(),
                  window.logits.data(),
                  nullptr,
                  nullptr};
  }

  void record_window(const Window& window) {
    const uint64_t rows = window.abi.rows;
    const uint64_t vocab_size = instance_.plan().vocab_size;
    const std::span logits(window.logits);
    std::vector<int32_t> host_drawn(rows);
    for (uint64_t row = 0; row < rows; ++row) {
      host_drawn[row] = sampler_.sample(logits.subspan(row * vocab_size, vocab_size), window.abi_sampling,
                                        positions_[window.abi.lane] + row + 1);
    }
    const std::vector<int32_t>& drawn = instance_.samples() ? window.drawn : host_drawn;
    output("logits", "F32", {rows, vocab_size}, std::as_bytes(logits));
    output("drawn", "I32", {rows}, std::as_bytes(std::span(drawn)));
    output("host_drawn", "I32", {rows}, std::as_bytes(std::span(host_drawn)));
  }

  void output(const char* name, const char* dtype, const std::vector<uint64_t>& shape,
              std::span<const std::byte> data) {
    outputs_.append(fmt::format("{}.{}", step_, name), dtype, shape, data);
  }

  core::LanguageInstance& instance_;
  core::Sampler sampler_;
  std::map<uint32_t, uint64_t> positions_;
  size_t step_ = 0;
  TensorWriter outputs_;
};

}  // namespace

TensorWriter run_probe(core::LanguageInstance& instance, const json::object& script) {
  Probe probe(instance);
  const json::value* trace = script.if_contains("trace");
  if (trace != nullptr && trace->as_bool()) probe.start_trace();
  return probe.run(script.at("steps").as_array());
}

}  // namespace tf::testing
