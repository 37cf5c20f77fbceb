#include "core/worker/remote_jobs.h"

#include <cstring>

#include "core/worker/supervisor.h"

namespace tf::core {
namespace {

std::shared_ptr<const SharedBytes> share_frames(const tf_media& media) {
  const size_t each = size_t{media.width} * media.height * 3;
  const auto frames = std::make_shared<SharedBytes>(each * media.frame_count);
  for (uint32_t i = 0; i < media.frame_count; ++i) std::memcpy(frames->data() + i * each, media.frames[i], each);
  return frames;
}

template <typename Result>
Result run_tower_job(Supervisor& supervisor, uint32_t model, TowerJob::Kind kind, const tf_media& media,
                     const IsCancelled& is_cancelled) {
  TowerJob job{model, kind, media, kind == TowerJob::Kind::kMeasure ? nullptr : share_frames(media), {}};
  if (media.frame_indices != nullptr)
    job.frame_indices.assign(media.frame_indices, media.frame_indices + media.frame_count);
  return wire::decode<Result>(supervisor.run_job(Subject::kTowerJob, wire::encode(job), is_cancelled));
}

template <typename Job>
wire::Packet encode_job(uint32_t model, const Job& job) {
  wire::Writer out;
  out.put(model, job);
  return out.take();
}

}  // namespace

TowerSummary RemoteTower::plan() const {
  const std::shared_ptr<const Roster> roster = supervisor_.roster();
  const auto* language = std::get_if<LanguageSummary>(&roster->models[model_]);
  return language != nullptr ? language->tower.value() : std::get<TowerSummary>(roster->models[model_]);
}

std::string RemoteTower::fault() const { return supervisor_.status(model_).fault; }

Measure RemoteTower::measure(const tf_media& media) const {
  return run_tower_job<Measure>(supervisor_, model_, TowerJob::Kind::kMeasure, media, {});
}

Encoding RemoteTower::encode(const tf_media& media, const IsCancelled& is_cancelled) {
  auto encoding = run_tower_job<Encoding>(supervisor_, model_, TowerJob::Kind::kEncode, media, is_cancelled);
  ++runs_;
  return encoding;
}

Embedding RemoteTower::embed(const tf_media& media, bool with_features, const IsCancelled& is_cancelled) {
  const TowerJob::Kind kind = with_features ? TowerJob::Kind::kEmbedWithFeatures : TowerJob::Kind::kEmbed;
  auto embedding = run_tower_job<Embedding>(supervisor_, model_, kind, media, is_cancelled);
  ++runs_;
  return embedding;
}

const std::optional<FetchOptions>& LatentModel::fetching() const {
  return supervisor_.models()[model_].options.vision.fetching;
}

LatentSummary LatentModel::plan() const { return std::get<LatentSummary>(supervisor_.roster()->models[model_]); }

std::string LatentModel::fault() const { return supervisor_.status(model_).fault; }

template <typename Result>
Result LatentModel::take(const wire::Packet& answer, std::atomic<uint64_t>& count) {
  auto [result, steps] = wire::decode<std::pair<Result, CallTotals>>(answer);
  ++count;
  steps_ += steps.calls;
  step_seconds_ += steps.seconds;
  return std::move(result);
}

Encoded LatentModel::encode(const EncodeJob& job, const IsCancelled& is_cancelled) {
  return take<Encoded>(supervisor_.run_job(Subject::kEncode, encode_job(model_, job), is_cancelled), encodes_);
}

Picture LatentModel::decode(const Latent& latent, const IsCancelled& is_cancelled) {
  return take<Picture>(supervisor_.run_job(Subject::kDecode, encode_job(model_, latent), is_cancelled), decodes_);
}

}  // namespace tf::core
