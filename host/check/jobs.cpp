#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <random>
#include <string_view>

#include "core/checkpoint/checkpoint.h"
#include "core/models/latent/instance.h"
#include "core/models/plan/tower_plan.h"
#include "core/models/vision/media.h"
#include "core/models/vision/tower_instance.h"
#include "host/check/conformance.h"

namespace tf::check {
namespace {

using core::InputError;
using core::IsCancelled;
using core::Picture;

// Runs one job, and returns its result's bytes.
using RunJob = std::function<std::string(const Picture&, const IsCancelled&)>;

constexpr core::PictureSize kSmall{64, 64};
constexpr core::PictureSize kLarge{128, 96};

Picture noise(core::PictureSize size) {
  Picture picture{size, 3, std::vector<uint8_t>(size_t{size.width} * size.height * 3)};
  std::mt19937 random(size.width);
  std::ranges::generate(picture.pixels, [&] { return static_cast<uint8_t>(random()); });
  return picture;
}

template <typename Value>
std::string as_bytes(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)};
}

// Leaves a job after its first step, unless that is its last too.
void abandon_job(const RunJob& run) {
  int looks = 0;  // one before the job begins, and one before each step
  try {
    run(noise(kLarge), [&] { return ++looks > 2; });
  } catch (const InputError& error) {
    if (error.code() != "cancelled") throw;
  }
}

// `create` returns a function that owns the instance.
void check_jobs(const std::string& what, const std::function<RunJob()>& create, const Channel& channel) {
  RunJob run;
  const bool created = channel.check("create", [&] {
    run = create();
    return what;
  });
  if (!created) return;
  std::string first;
  const bool repeats = channel.check("job = solo", [&] {
    first = run(noise(kSmall), {});
    run(noise(kLarge), {});
    if (run(noise(kSmall), {}) != first) throw InputError("a picture's results differ after another job");
    return fmt::format("{} bytes are the same after a job of another size", first.size());
  });
  if (repeats) {
    channel.check("abandoned job", [&] {
      abandon_job(run);
      if (run(noise(kSmall), {}) != first) throw InputError("a picture's results differ after an unfinished job");
      return std::string("it leaves no trace in the next");
    });
  }
  channel.check("destroy", [&] {
    abandon_job(run);
    run = nullptr;
    return std::string("with a job unfinished");
  });
}

RunJob jobs_of(const core::TowerPlan& plan) {
  return [tower = std::make_shared<core::TowerInstance>(plan, std::nullopt)](const Picture& picture,
                                                                             const IsCancelled& is_cancelled) {
    const uint8_t* pixels = picture.pixels.data();
    const tf_media media = core::image_media(picture.size, 0, &pixels);
    if (tower->plan().has(TF_VISION_ROWS)) return std::string(tower->encode(media, is_cancelled).rows->view());
    const core::Embedding embedding = tower->embed(media, true, is_cancelled);
    return as_bytes(embedding.summary) + as_bytes(embedding.features);
  };
}

RunJob jobs_of(const core::LatentPlan& plan) {
  return [vae = std::make_shared<core::LatentInstance>(plan, std::nullopt)](const Picture& picture,
                                                                            const IsCancelled& is_cancelled) {
    core::EncodeJob job;
    job.picture = picture;
    const core::Latent latent = vae->encode(job, is_cancelled).latent;
    return as_bytes(latent.rows.values) + as_bytes(vae->decode(latent, is_cancelled).pixels);
  };
}

}  // namespace

void check_tower(const core::PluginRegistry& registry, const core::ModelOptions& wishes, const Channel& channel) {
  core::TowerPlan plan{core::start_plan(registry, wishes, TF_VISION)};
  core::ask_plugin(plan);
  check_jobs(
      fmt::format("a tower on {}", plan.target.name), [&] { return jobs_of(plan); }, channel);
}

void check_vae(const core::PluginRegistry& registry, core::ModelOptions wishes, const Channel& channel) {
  wishes.latent.max_pixels = uint64_t{kLarge.width} * kLarge.height;
  const core::LatentPlan plan = core::plan_latent(registry, wishes);
  check_jobs(
      fmt::format("a VAE on {}", plan.target.name), [&] { return jobs_of(plan); }, channel);
}

}  // namespace tf::check
