// What a server and its worker say to each other. A model is known by its place in the list that was loaded.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/models/language/model_text.h"
#include "core/models/latent/jobs.h"
#include "core/models/plan/summary.h"
#include "core/models/reload/replace.h"
#include "core/plugins/kernels/records.h"
#include "core/serving/request.h"
#include "core/worker/channel.h"

namespace tf::core {

// The worker's only argument, and the descriptors that it is started with.
inline constexpr std::string_view kWorkerFlag = "--worker";
inline constexpr int kChannelDescriptor = 3;
inline constexpr int kBoardDescriptor = 4;

struct Failure {
  enum class Kind : uint8_t { kInput, kMemory, kOther };

  Kind kind = Kind::kOther;
  std::string message;
  std::string code = {};

  [[noreturn]] void raise() const {
    if (kind == Kind::kInput) throw InputError(message, code);
    if (kind == Kind::kMemory) throw std::bad_alloc();
    throw std::runtime_error(message);
  }
};

inline Failure out_of_memory_failure() { return {Failure::Kind::kMemory, "out of memory"}; }

// What the worker has loaded.
struct Roster {
  std::vector<PluginInfo> plugins;
  std::vector<std::vector<KernelRecord>> kernels;  // of each
  std::vector<ModelSummary> models;
};

struct ModelSource {
  ModelOptions options;
  std::shared_ptr<const ModelText> text = nullptr;  // of a language model, once a worker has read it
};

// kLoad, the first message.
struct LoadOrder {
  std::vector<KeptBuild> builds;
  std::vector<ModelSource> models;
  bool is_tested = false;  // each language model writes a short reply before the answer
};
struct LoadAnswer {
  Roster roster;
  std::vector<ModelSource> models;  // with paths for hub ids, and the texts that the order lacked
};

// kReplies has a vector of these, and is answered by kProgress.
struct ReplyOrder {
  uint32_t model = 0;
  LaneRequest request;
  std::shared_ptr<const std::string> terms;  // what the worker makes its guide and its stops from; null for none
  KeptBuild build = nullptr;                 // the older one that began it
};

// kNextTurn: a finished reply, and what LaneRequest::next_prompt made of it. It has no answer.
struct NextTurn {
  uint32_t model = 0;
  std::vector<int32_t> tokens;
  RowRuns rows;
  std::string cache_scope;
  std::vector<int32_t> next_prompt;
};

// kTowerJob, answered by a Measure, an Encoding or an Embedding.
struct TowerJob {
  enum class Kind : uint8_t { kMeasure, kEncode, kEmbed, kEmbedWithFeatures };

  uint32_t model = 0;
  Kind kind = Kind::kMeasure;
  tf_media media{};                           // whose pointers are the sender's
  std::shared_ptr<const SharedBytes> frames;  // RGB, one after another; null for measuring
  std::vector<uint32_t> frame_indices;
};

// kEncode has a model and an EncodeJob, and kDecode a model and a Latent. The answer has an Encoded or a Picture, and
// then the CallTotals of its steps.

// kReplace has a Replacement.
struct ReplaceAnswer {
  Replaced replaced;
  Roster roster;
};

// kCancel has a vector of the ids of replies and jobs.

// kProgress: all that has come since the last, which is one step's worth unless the server is behind. An idle worker
// sends it a few times a second.
struct Progress {
  struct Token {
    uint64_t id;
    int32_t token;
    bool is_eos;
    bool is_stop;       // its terms end the reply with it
    bool has_logprobs;  // the next of `logprobs`
  };

  // To be taken in this order.
  std::vector<std::pair<uint64_t, Logprobs>> prompt_logprobs;
  std::vector<Token> tokens;
  std::vector<Logprobs> logprobs;
  std::vector<std::pair<uint64_t, Finish>> finishes;  // without their tokens
  std::vector<EngineStatus> models;                   // a tower's or a VAE's has only its fault
};

// The worker makes its own.
template <>
struct wire::Codec<std::shared_ptr<const Guide>> {
  static void put(Writer& /*out*/, const std::shared_ptr<const Guide>& /*guide*/) {}
  static void get(Reader& /*in*/, std::shared_ptr<const Guide>& /*guide*/) {}
};

}  // namespace tf::core
