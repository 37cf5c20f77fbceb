#include "host/bench/decode.h"

#include <cmath>
#include <vector>

#include "host/bench/counters.h"

namespace tf::bench {
namespace {

constexpr int kWarmUpTokens = 16;
// Further than this from uniform routing, a stand-in's speed says little about a real model's.
constexpr double kRoutingTolerance = 0.10;

struct Repeat {
  Rates rates;
  Counters counters;
};

void add_rates(const std::vector<Repeat>& repeats, Row& row) {
  const auto median_of = [&](Figure Rates::*figure) {
    std::vector<Figure> figures;
    figures.reserve(repeats.size());
    for (const Repeat& repeat : repeats) figures.push_back(repeat.rates.*figure);
    return median(figures);
  };
  row.set("stream_tokens_per_second", median_of(&Rates::per_stream));
  row.set("total_tokens_per_second", median_of(&Rates::aggregate));
  row.set("steady_tokens_per_second", median_of(&Rates::steady));
  row.set("decode_seconds", median_of(&Rates::seconds));
  row.set("time_to_first_token", median_of(&Rates::time_to_first_token));

  int errors = 0;
  int short_replies = 0;
  for (const Repeat& repeat : repeats) {
    errors += repeat.rates.errors;
    short_replies += repeat.rates.short_replies;
  }
  row.fields["errors"] = errors;
  row.fields["short_replies"] = short_replies;
}

// The clock starts when the first round ends, so that round's bytes are left out.
Figure gigabytes_per_second(const Repeat& repeat) {
  const Figure round_bytes = ratio(repeat.counters["round.bytes"], repeat.counters["rounds"]);
  if (!round_bytes || repeat.rates.errors + repeat.rates.short_replies > 0) return std::nullopt;
  return ratio(*round_bytes * (repeat.counters["rounds"].value_or(0) - 1) / 1e9, repeat.rates.seconds);
}

void add_counters(const std::vector<Repeat>& repeats, double bandwidth_gbs, Row& row) {
  Counters total;
  std::vector<Figure> speeds;
  for (const Repeat& repeat : repeats) {
    total += repeat.counters;
    speeds.push_back(gigabytes_per_second(repeat));
  }
  if (total["round.rows"]) row.set("rows_per_round", ratio(total["round.rows"], total["rounds"]));
  if (total["round_count"]) {
    row.set("drafted", ratio(total["drafted"], static_cast<double>(repeats.size())));
    row.set("accepted", ratio(total["accepted"], static_cast<double>(repeats.size())));
    row.set("round_seconds", ratio(total["round_seconds"], total["round_count"]));
    row.set("drafter_seconds", ratio(total["drafter_seconds"], total["drafter_count"]));
  }
  if (total["round.bytes"]) {
    row.set("bytes_per_round", ratio(total["round.bytes"], total["rounds"]));
    if (bandwidth_gbs > 0) row.set("bandwidth_share", ratio(median(speeds), bandwidth_gbs));
  }
  if (const Figure spread = ratio(total["experts.distinct"], total["experts.expected"])) {
    row.set("distinct_experts", ratio(total["experts.distinct"], total["experts.layer_rounds"]));
    row.set("expected_experts", ratio(total["experts.expected"], total["experts.layer_rounds"]));
    row.fields["routing"] = std::abs(*spread - 1) > kRoutingTolerance ? "SKEWED" : "even";
  }
}

void add_errors(const std::vector<StreamResult>& streams, Row& row) {
  for (const StreamResult& stream : streams) {
    if (!stream.error.empty()) row.problems.insert(stream.error);
  }
}

// `runs` goes through the streams once for each repeat, and `references` has one run for each stream.
void add_comparison(const std::string& name, const std::vector<StreamResult>& runs,
                    const std::vector<StreamResult>& references, Row& row) {
  add_errors(runs, row);
  add_errors(references, row);
  std::map<Verdict, int> counts;
  for (size_t i = 0; i < runs.size(); ++i) {
    const size_t stream = i % references.size();
    const Verdict verdict = compare(runs[i], references[stream]);
    ++counts[verdict];
    if (verdict == Verdict::kUnequal) row.problems.insert(name + ": stream " + std::to_string(stream) + " is unequal");
    if (verdict == Verdict::kFailed) row.problems.insert(name + ": a run failed or gave no token hash");
  }
  row.fields[name] = {
      {"equal", counts[Verdict::kEqual]}, {"unequal", counts[Verdict::kUnequal]}, {"failed", counts[Verdict::kFailed]}};
}

}  // namespace

std::vector<Post> DecodeBench::requests(const Cell& cell, int tokens, Drafts drafts) const {
  std::vector<Post> all;
  all.reserve(cell.streams);
  for (int stream = 0; stream < cell.streams; ++stream) {
    all.push_back(decode_request(options_, cell, stream, tokens, drafts));
  }
  return all;
}

std::vector<StreamResult> DecodeBench::run_solo(const Cell& cell, Drafts drafts) {
  std::vector<StreamResult> streams;
  for (const Post& request : requests(cell, options_.tokens, drafts)) {
    if (!solo_runs_.contains(request)) solo_runs_[request] = run_stream(endpoint_, request);
    streams.push_back(solo_runs_[request]);
  }
  return streams;
}

Row DecodeBench::run(const Cell& cell) {
  Row row;
  row.fields = {{"prompt", cell.prompt}, {"sampling", cell.sampling}, {"streams", cell.streams}};
  add_errors(run_streams(endpoint_, requests(cell, kWarmUpTokens)), row);

  std::vector<Repeat> repeats;
  std::vector<StreamResult> runs;
  for (int repeat = 0; repeat < options_.repeats; ++repeat) {
    const Counters before = Counters::read(endpoint_, options_.model);
    const std::vector<StreamResult> streams = run_streams(endpoint_, requests(cell, options_.tokens));
    repeats.push_back({measure(streams), Counters::read(endpoint_, options_.model).since(before)});
    runs.insert(runs.end(), streams.begin(), streams.end());
  }
  add_errors(runs, row);
  add_rates(repeats, row);
  add_counters(repeats, options_.bandwidth_gbs, row);

  if (options_.alone || options_.serial) {
    const std::vector<StreamResult> solo = run_solo(cell, Drafts::kServersChoice);
    if (options_.alone) add_comparison("alone", runs, solo, row);
    if (options_.serial) add_comparison("serial", solo, run_solo(cell, Drafts::kOff), row);
  }
  return row;
}

}  // namespace tf::bench
