#include "core/serving/lanes/prefiller.h"

#include <algorithm>
#include <limits>

#include "core/serving/cache/snapshot_points.h"
#include "core/serving/lanes/row_logprobs.h"

namespace tf::core {
namespace {

// The pause that prompts may make in the others' replies. It is a tenth under the 150 ms that the manual promises.
constexpr double kStallSeconds = 0.135;
// Saving a pass's states lengthens the pause after it, and must leave the next pass some of that.
constexpr double kMostSavingSeconds = kStallSeconds / 2;
// Estimates are trusted for twice the rows that have been tried, and at first for this many.
constexpr uint32_t kFirstRows = 512;
constexpr uint32_t kLeastRows = 8;
// Kernels work in tiles, so a long prompt is cut at a multiple of this.
constexpr uint32_t kCutRows = 64;
// A reply is under way once it has more tokens than this.
constexpr size_t kOpeningTokens = 16;

// To the stream's next snapshot point, or to the end of its pieces.
uint32_t rows_to_next_stop(Stream& stream, const PromptCache* cache) {
  if (cache == nullptr || !stream.request.use_cache) return stream.prompt_rows_left();
  if (!stream.snapshot_points) {
    stream.snapshot_points = choose_snapshot_points(
        {stream.fed, stream.finish.prompt_tokens - 1, cache->lookahead(), cache->most_shared(stream.key())},
        stream.request.shared);
  }
  return std::min(stream.rows_to(*stream.snapshot_points), stream.rows_to(stream.awaited_points));
}

bool saves_at(const Stream& stream, uint32_t position) {
  return stream.snapshot_points && (std::ranges::binary_search(*stream.snapshot_points, position) ||
                                    std::ranges::binary_search(stream.awaited_points, position));
}

}  // namespace

Pieces Prefiller::choose(Streams running, const FairQueue& queue, uint32_t window_rows, const PromptCache* cache) {
  line_up(running, queue);
  chosen_.clear();
  chosen_.reserve(line_.size());
  others_wait_ = window_rows > 0;
  if (!others_wait_) rounds_without_pieces_ = 0;
  Room room = room_beside(window_rows, crowd_factor(running));
  double saving = 0;
  for (const auto& [rank, admission, stream] : line_) {
    if (!chosen_.empty() && rows_within(room, *stream, 1) == 0) break;
    try {
      const uint32_t wanted = rows_to_next_stop(*stream, cache);
      uint32_t rows = rows_within(room, *stream, wanted);
      if (chosen_.empty()) {
        rows = std::max(rows, std::min({wanted, room.rows, kLeastRows}));
      } else if (rows < wanted && (!instance_.has_passes() || rows < kCutRows)) {
        continue;  // a piece that runs alone costs nearly as much when it is small
      }
      if (rows < wanted && rows >= 2 * kCutRows) rows -= (stream->fed + rows) % kCutRows;
      if (others_wait_ && saves_at(*stream, stream->fed + rows)) {
        if (saving > 0 && saving + save_seconds_ > kMostSavingSeconds) continue;
        saving += save_seconds_;
      }
      chosen_.push_back(describe(*stream, rows));
      room.rows -= rows;
      room.seconds -= seconds_for(*stream, rows) + (instance_.has_passes() ? 0 : costs_.fixed_seconds());
    } catch (const std::bad_alloc& error) {
      stream->end(FinishReason::kFailed, error.what());
    }
  }
  return chosen_;
}

// In every other pass the shortest prompts go first. In the rest it is by turns the oldest, and those of the client and
// the group that hold the fewest lanes. So no kind starves.
void Prefiller::line_up(Streams running, const FairQueue& queue) {
  line_.clear();
  for (const auto& stream : running) {
    if (!stream->can_prefill()) continue;
    uint64_t rank = 0;
    if (turn_ % 2 == 1) rank = stream->rows_to(stream->awaited_points);
    if (turn_ % 4 == 2) rank = queue.standing(*stream);
    line_.emplace_back(rank, stream->admission, stream.get());
  }
  std::ranges::sort(line_);
  ++turn_;
}

// How many times the usual pause this pass may last. When a crowd comes to an idle server, the rounds of the few that
// have begun delay the first tokens of all the rest. It is 1 for a lone prompt, beside a reply that is under way, and
// beside one that had more than its first token before the crowd came.
double Prefiller::crowd_factor(Streams running) const {
  const auto is_under_way = [](const auto& stream) { return stream->reply().size() > kOpeningTokens; };
  const auto begun = double(std::ranges::count_if(running, &Stream::decodes));
  if (begun == 0 || line_.empty() || rounds_without_pieces_ > 1 || std::ranges::any_of(running, is_under_way)) return 1;
  return 1 + double(line_.size() - 1) / begun;
}

Prefiller::Room Prefiller::room_beside(uint32_t window_rows, double factor) const {
  if (window_rows == 0) return {instance_.pass_rows(), std::numeric_limits<double>::infinity()};
  const double overhead = costs_.fixed_seconds() + costs_.round_seconds(window_rows);
  const double left = factor * kStallSeconds - (instance_.now() - last_pass_at_) - costs_.overrun_seconds() - overhead;
  // A device on which the overhead alone nears the bound cannot keep it, and spends most of a pass on the rows instead.
  const double least = std::max(kStallSeconds / 4, 2 * (overhead - kStallSeconds / 3));
  return {std::min(instance_.pass_rows(), std::max(uint32_t(factor * kFirstRows), 2 * rows_tried_)),
          std::max(left, least)};
}

// Fewer rows cost no more each, so this errs on the short side.
uint32_t Prefiller::rows_within(const Room& room, const Stream& stream, uint32_t wanted) const {
  const uint32_t rows = std::min(wanted, room.rows);
  const double seconds = seconds_for(stream, rows);
  if (room.seconds <= 0) return 0;
  return seconds <= room.seconds ? rows : static_cast<uint32_t>(rows * room.seconds / seconds);
}

double Prefiller::seconds_for(const Stream& stream, uint32_t rows) const {
  PrefillWork work;
  work.add(stream.fed, rows);
  return costs_.row_seconds(work);
}

const tf_piece* Prefiller::describe(Stream& stream, uint32_t rows) {
  Piece& piece = by_lane_[stream.lane];
  piece.stream = &stream;
  piece.embeddings = piece_embeddings(stream.request.rows, stream.fed, rows);
  const bool scores = stream.lacks_scores() && stream.fed + rows > stream.scored;
  piece.logprobs = std::vector<tf_row_logprobs>(scores ? rows : 0);
  piece.abi = {.size = TF_PIECE_SIZE,
               .lane = stream.lane,
               .rows = rows,
               .tokens = stream.next_rows(rows).data(),
               .embeddings = piece.embeddings.empty() ? nullptr : piece.embeddings.data(),
               .logprobs = scores ? piece.logprobs.data() : nullptr,
               .next_token = stream.tokens[stream.fed + rows]};
  return &piece.abi;
}

void Prefiller::pass_took(Pieces pieces, uint32_t window_rows, double seconds) {
  PrefillWork work;
  for (const tf_piece* piece : pieces) work.add(by_lane_[piece->lane].stream->fed, piece->rows);
  costs_.record(work, window_rows, seconds);
  if (!pieces.empty()) rows_tried_ = others_wait_ ? std::max(rows_tried_, work.rows) : 0;
  if (pieces.empty()) ++rounds_without_pieces_;
  last_pass_at_ = instance_.now();
}

void Prefiller::finish(Pieces pieces, PromptCache* cache) {
  for (const tf_piece* abi : pieces) {
    Piece& piece = by_lane_[abi->lane];
    try {
      if (abi->logprobs != nullptr) score(piece);
    } catch (const std::exception& error) {  // the callback's, or the allocator's
      piece.stream->end(FinishReason::kFailed, error.what());
    }
    piece.logprobs = std::vector<tf_row_logprobs>();
    piece.stream->fed += abi->rows;
    rows_read_ += abi->rows;
  }
  save_states(pieces, cache);
}

// The states that others wait for go last, so that the rest cannot push them out.
void Prefiller::save_states(Pieces pieces, PromptCache* cache) {
  const double began = instance_.now();
  uint32_t count = 0;
  for (const bool is_awaited : {false, true}) {
    for (const tf_piece* abi : pieces) {
      const Stream& stream = *by_lane_[abi->lane].stream;
      if (stream.ended || !saves_at(stream, stream.fed)) continue;
      if (std::ranges::binary_search(stream.awaited_points, stream.fed) != is_awaited) continue;
      cache->save(stream.lane, stream.key(), stream.fed);
      ++count;
    }
  }
  if (count > 0) save_seconds_ = (instance_.now() - began) / count;
}

// After an eviction, the first rows have been reported already.
void Prefiller::score(const Piece& piece) const {
  Stream& stream = *piece.stream;
  for (; stream.scored < stream.fed + piece.abi.rows; ++stream.scored) {
    stream.request.on_prompt_logprobs(read_logprobs(piece.logprobs[stream.scored - stream.fed], stream,
                                                    stream.tokens[stream.scored + 1], stream.scored + 1,
                                                    instance_.plan().vocab_size));
  }
  stream.end_if_only_scored();
}

void Prefiller::fail(Pieces pieces, const char* error) {
  for (const tf_piece* piece : pieces) by_lane_[piece->lane].stream->end(FinishReason::kFailed, error);
}

}  // namespace tf::core
