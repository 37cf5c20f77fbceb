// tf-block-bench [--context N] [--shapes 1x1,...] [--stage-bytes N] [--called-kib A,B,C] [bandwidth] [mamba] [delta]
// [attention] [dense-attention] [mlp] [moe] [pair] [head] [super-mamba] [super-moe] [super-pair]
//
// Times single blocks at full width, whole and launch by launch, for several shapes of round and piece. The last two
// options are the pairs' fused::Tuning.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include "sdk/bench/bandwidth.h"
#include "sdk/bench/random_blocks.h"
#include "sdk/cuda/hopper.h"
#include "sdk/engine/deferred_stores.h"
#include "sdk/ops/route/route.h"
#include "sdk/targets/cuda/record.h"

namespace tf::sdk::bench {
namespace {

using cuda::check;

struct Shape {
  const char* name;
  Role role;
  uint32_t lanes;
  uint32_t rows;
};

constexpr std::array<Shape, 12> kShapes = {{{"1x1", Role::kDecode, 1, 1},
                                            {"1x8", Role::kDecode, 1, 8},
                                            {"16x1", Role::kDecode, 16, 1},
                                            {"16x8", Role::kDecode, 16, 8},
                                            {"64x1", Role::kDecode, 64, 1},
                                            {"128x1", Role::kDecode, 128, 1},
                                            {"256x1", Role::kDecode, 256, 1},
                                            {"piece 32", Role::kPrefill, 1, 32},
                                            {"piece 512", Role::kPrefill, 1, 512},
                                            {"piece 2048", Role::kPrefill, 1, 2048},
                                            {"16 of 200", Role::kPrefill, 16, 200},
                                            {"piece 8192", Role::kPrefill, 1, 8192}}};

class Bench {
 public:
  Bench(uint32_t context, const std::string& shapes) : context_(context) {
    std::ranges::copy_if(kShapes, std::back_inserter(shapes_), [&](const Shape& shape) {
      return shapes.empty() || ("," + shapes + ",").find("," + std::string(shape.name) + ",") != std::string::npos;
    });
    if (shapes_.empty()) throw Error(TF_BAD_ARGUMENT, "--shapes names no shape; try 1x1,16x8");
    cudaDeviceProp card{};
    check(cudaGetDeviceProperties(&card, 0), "looking for a GPU");
    std::printf("%s, sm_%d%d\n", card.name, card.major, card.minor);
    for (cuda::Queue* queue : {&main_, &side_}) {
      check(cudaStreamCreateWithFlags(&queue->stream, cudaStreamNonBlocking), "creating a stream");
      queue->overlap = card.major >= 9;
      queue->hopper = cuda::hopper_kernels_allowed(10 * card.major + card.minor);
    }
    for (cudaEvent_t& event : events_) check(cudaEventCreate(&event), "creating an event");
  }

  void bandwidth() {
    constexpr size_t kBytes = size_t{4} << 30;
    const DeviceMemory data = noise(kBytes);
    const double microseconds = median_microseconds([&] { read_only({main_.stream, false}, data.get(), kBytes); });
    std::printf("read bandwidth: %.0f GB/s\n", kBytes / microseconds / 1e3);
  }

  void blocks(const std::string& kind, const fused::Tuning& tuning) {
    // Only what the shapes need, so that few lanes can have a long context.
    const auto most = [&](uint32_t Shape::*size) { return std::ranges::max(shapes_, {}, size).*size; };
    const RandomBlocks blocks(kind, most(&Shape::lanes), divide_up(context_ + most(&Shape::rows), kPageTokens), tuning,
                              main_);
    const Steps& first = blocks.copies().front();
    std::vector<std::string> lines = {label(kind + ", us"), label("whole block")};
    for (const Step& step : first) {
      if (is_listed(step)) lines.push_back(label("  " + step.name));
    }
    if (route_of(first) != nullptr) lines.push_back(label("distinct experts"));

    for (const Shape& shape : shapes_) {
      if (kind == "head" && shape.role == Role::kPrefill) continue;
      lines[0] += cell(shape.name);
      const std::vector<double> column = measure(blocks, shape);
      for (size_t i = 0; i < column.size(); ++i) lines[i + 1] += cell(tenths(column[i]));
    }
    for (const std::string& line : lines) std::printf("%s\n", line.c_str());
    if (kind.ends_with("pair")) fused_round(blocks);
  }

 private:
  // The others are the same ops in another order, or fused.
  static bool is_listed(const Step& step) { return (step.passes & (kPrefills | kWideRounds)) != 0; }
  static std::string label(const std::string& text) { return text + std::string(36 - text.size(), ' '); }
  static std::string cell(const std::string& text) { return std::string(11 - text.size(), ' ') + text; }
  static std::string tenths(double value) {
    const std::string text = std::to_string(value + 0.05);
    return text.substr(0, text.find('.') + 2);
  }

  double median_microseconds(const std::function<void()>& work) {
    std::array<float, 9> milliseconds{};
    work();
    for (float& time : milliseconds) {
      work();  // keeps the card busy while the timed launch is queued
      check(cudaEventRecord(events_[0], main_.stream), "timing");
      work();
      check(cudaEventRecord(events_[1], main_.stream), "timing");
      check(cudaEventSynchronize(events_[1]), "timing");
      check(cudaEventElapsedTime(&time, events_[0], events_[1]), "timing");
    }
    std::ranges::sort(milliseconds);
    return milliseconds[milliseconds.size() / 2] * 1e3;
  }

  Pass send(const RandomBlocks& blocks, const Shape& shape) const {
    std::mt19937 random(shape.rows);
    std::vector<int32_t> tokens(size_t{shape.lanes} * shape.rows);
    std::ranges::generate(tokens, [&] { return static_cast<int32_t>(random() % blocks.vocab()); });
    const tf_sampling sampling{TF_SAMPLING_SIZE, 0, 1, 0.95F, 0, 1};
    tf_window window{};
    window.sampling = &sampling;
    std::vector<Run> runs;
    for (uint32_t lane = 0; lane < shape.lanes; ++lane) {
      uint32_t replay_rows = shape.role == Role::kDecode ? shape.rows / 2 : 0;
      // Lanes are at every stage of putting their stores off.
      if (shape.rows == 1) replay_rows = lane % (DeferredStores::kMostRows + 1);
      runs.push_back({lane,
                      context_,
                      replay_rows,
                      std::span(tokens).subspan(size_t{lane} * shape.rows, shape.rows),
                      {},
                      nullptr,
                      &window});
    }
    Batch batch{};
    const size_t bytes = fill_batch(runs, batch);
    DeferredStores(true).choose(batch);
    check(cudaMemcpyAsync(blocks.program().batch, &batch, bytes, cudaMemcpyHostToDevice, main_.stream),
          "sending a batch");
    return {shape.role, batch.rows, batch.run_count, blocks.program().batch};
  }

  void fused_round(const RandomBlocks& blocks) {
    Steps steps = blocks.program().embedding;
    std::ranges::copy_if(blocks.program().own_rounds.at(1), std::back_inserter(steps), &Step::as<fused::LoneRow>);
    const cuda::Graph graph = cuda::record(steps, send(blocks, kShapes[0]), main_, side_);
    const double all = median_microseconds([&] { graph.launch(main_.stream); });
    std::printf("%s%s\n", label("fused round, 1x1").c_str(),
                cell(tenths(all / static_cast<double>(blocks.copies().size()))).c_str());
  }

  // The whole block, each of its launches alone, and for a round of experts how many were distinct.
  std::vector<double> measure(const RandomBlocks& blocks, const Shape& shape) {
    const Pass pass = send(blocks, shape);
    const std::vector<Steps>& copies = blocks.copies();
    const auto time = [&](const Steps& steps, const cuda::Queue& side) {
      const cuda::Graph graph = cuda::record(steps, pass, main_, side);
      return median_microseconds([&] { graph.launch(main_.stream); }) / static_cast<double>(copies.size());
    };
    Steps whole = blocks.program().embedding;
    for (const Steps& copy : copies) whole.insert(whole.end(), copy.begin(), copy.end());
    std::vector<double> column = {time(whole, shape.role == Role::kDecode ? side_ : main_)};
    const Route* route = route_of(copies.back());
    const double distinct = route != nullptr ? distinct_experts(*route, pass.rows) : 0;

    for (size_t index = 0; index < copies.front().size(); ++index) {
      if (!is_listed(copies.front()[index])) continue;
      if ((copies.front()[index].passes & (shape.role == Role::kPrefill ? kPrefills : kWideRounds)) == 0) {
        column.push_back(0);
        continue;
      }
      Steps alone;
      for (const Steps& copy : copies) alone.push_back({.name = "", .on_cuda = copy[index].on_cuda});
      column.push_back(time(alone, main_));
    }
    if (distinct > 0) column.push_back(distinct);
    return column;
  }

  // Null for a block that does not route.
  static const Route* route_of(const Steps& steps) {
    const auto found = std::ranges::find_if(steps, &Step::as<Route>);
    return found != steps.end() ? found->as<Route>() : nullptr;
  }

  static double distinct_experts(const Route& route, uint32_t rows) {
    std::vector<int32_t> chosen(size_t{rows} * route.top_k);
    check(cudaMemcpy(chosen.data(), route.chosen, chosen.size() * sizeof(int32_t), cudaMemcpyDeviceToHost),
          "counting experts");
    std::ranges::sort(chosen);
    return static_cast<double>(std::unique(chosen.begin(), chosen.end()) - chosen.begin());
  }

  uint32_t context_;
  std::vector<Shape> shapes_;
  cuda::Queue main_;
  cuda::Queue side_;
  std::array<cudaEvent_t, 2> events_{};
};

std::string take_option(std::vector<std::string>& words, const std::string& name, const std::string& usual) {
  const auto flag = std::ranges::find(words, name);
  if (flag == words.end()) return usual;
  if (flag + 1 == words.end()) throw Error(TF_BAD_ARGUMENT, name + " takes a value");
  std::string value = flag[1];
  words.erase(flag, flag + 2);
  return value;
}

fused::Tuning take_tuning(std::vector<std::string>& words) {
  fused::Tuning tuning = fused_tuning();
  auto& [first, second, third] = tuning.called_kib;
  std::istringstream stage(take_option(words, "--stage-bytes", std::to_string(tuning.stage_bytes)));
  std::istringstream called(take_option(words, "--called-kib", "0,0,0"));
  char comma = 0;
  if (!(stage >> tuning.stage_bytes)) throw Error(TF_BAD_ARGUMENT, "--stage-bytes takes a number");
  if (!(called >> first >> comma >> second >> comma >> third))
    throw Error(TF_BAD_ARGUMENT, "--called-kib takes three numbers, such as 0,128,64");
  return tuning;
}

void run(std::vector<std::string> words) {
  const uint32_t context = std::strtoul(take_option(words, "--context", "1024").c_str(), nullptr, 10);
  if (context < kMaxWindowRows || context > 1U << 20)
    throw Error(TF_BAD_ARGUMENT, "--context takes 32 to 1048576 tokens");
  const std::string shapes = take_option(words, "--shapes", "");
  const fused::Tuning tuning = take_tuning(words);
  if (words.empty()) words = {"bandwidth", "mamba", "attention", "moe", "head"};
  Bench bench(context, shapes);
  for (const std::string& word : words) {
    if (word == "bandwidth") {
      bench.bandwidth();
    } else {
      bench.blocks(word, tuning);
    }
  }
}

}  // namespace
}  // namespace tf::sdk::bench

int main(int argc, char** argv) {
  try {
    tf::sdk::bench::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tf-block-bench: %s\n", error.what());
    return 1;
  }
}
