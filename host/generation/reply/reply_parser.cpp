#include "host/generation/reply/reply_parser.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/text/utf8.h"
#include "host/generation/tools/blanks.h"

namespace tf::host {

ReplyParser::ReplyParser(const core::Tokenizer& tokenizer, std::optional<ReasoningMarks> marks,
                         std::span<const int32_t> prompt, const std::vector<std::string>& stops,
                         std::optional<CallSyntax> calls)
    : scanner_(tokenizer, marks, prompt, calls),
      reads_calls_(calls.has_value()),
      only_one_(calls && calls->only_one),
      is_reasoning_(scanner_.is_reasoning()),
      held_(std::move(calls)),
      stops_(stops) {}

void ReplyParser::set_ends(std::vector<int32_t> tokens, uint32_t min_tokens) {
  stop_tokens_ = std::make_shared<const std::vector<int32_t>>(std::move(tokens));
  min_tokens_ = min_tokens;
}

Delta ReplyParser::push(int32_t token) {
  Delta delta{.reasoning = {}, .content = {}, .tokens = {token}};
  has_stop_token_ |= stop_tokens_ && std::ranges::binary_search(*stop_tokens_, token);
  if (has_ended()) return delta;
  stops_.set_armed(tokens_ >= min_tokens_);
  if (watch_) watch_->set_armed(tokens_ >= min_tokens_);
  const bool was_reasoning = is_reasoning_;
  is_in_strict_call_ = scanner_.call() != nullptr && scanner_.call()->position() != nullptr;
  for (const ReplyScanner::Step& step : scanner_.push(token)) {
    if (!stopped()) take(step, delta);
  }
  if (was_reasoning || is_reasoning_) ++reasoning_tokens_;
  ++tokens_;
  return delta;
}

std::vector<Delta> ReplyParser::flush(bool is_cut) {
  std::vector<Delta> deltas(1);
  is_cut &= !has_ended();
  if (!stopped()) {
    for (const ReplyScanner::Step& step : scanner_.finish()) take(step, deltas.back());
  }
  if (stray_) release(deltas.back(), stray_->size);
  std::vector<HeldCalls::Piece> pieces = held_.judge(is_cut);
  if (is_reasoning_) keep_only_last_calls(pieces, is_cut);
  for (HeldCalls::Piece& piece : pieces) {
    if (stops_.stopped()) break;
    if (!piece.call) {
      give_text(piece.begin, piece.end, deltas.back());
      continue;
    }
    give_call(std::move(*piece.call), deltas.back());
    if (only_one_) return deltas;
    deltas.emplace_back();
  }
  Delta& last = deltas.back();
  end_character(last);
  if (!after_call_) show(stops_.flush(), last);
  if (forces_content_) {
    forces_content_ = is_reasoning_ = false;
    if (!held_reasoning_.empty()) held_space_.clear();
    add_text(std::exchange(held_reasoning_, {}), last);
  }
  if (!after_call_) last.content += std::exchange(held_space_, {}) + stops_.flush();
  return deltas;
}

void ReplyParser::take(const ReplyScanner::Step& step, Delta& delta) {
  using Kind = ReplyScanner::Step::Kind;
  judge_stray(step, delta);
  if (origins_.empty() || origins_.back().token != tokens_) origins_.push_back({held_.text().size(), tokens_});
  const bool may_stop = only_one_ && !is_reasoning_;
  switch (step.kind) {
    case Kind::kBeginReasoning:
    case Kind::kEndReasoning:
      return cross_mark(step.kind == Kind::kBeginReasoning, delta);
    case Kind::kReasoningOpener:
      has_open_mark_ = true;
      [[fallthrough]];
    case Kind::kText:
      held_.add_text(step.bytes);
      add_plain(step.bytes);
      break;
    case Kind::kReasoningCloser:
      take_reasoning_closer(step.bytes, delta);
      break;
    case Kind::kCallOpener:
      // Text after a call is read on, since it may be the rest of an argument; another call is not.
      has_its_call_ = may_stop && held_.ends_with_sure_call();
      if (has_its_call_) return;
      [[fallthrough]];
    case Kind::kBareCall:
      return held_.begin_call(step.bytes, prose_.quoting());
    case Kind::kBody:
      return held_.add_body(step.bytes);
    case Kind::kNoCall:
      add_plain(held_.abandon_call());
      break;
    case Kind::kEndCall:
      held_.end_call();
      prose_.push("<>");  // to the text around it, a call is one word
      prose_after_call_ = prose_;
      watched_ = 0;
      return;
    case Kind::kCallCloser:
      if (held_.has_calls() && !held_.has_words()) prose_ = prose_after_call_;
      held_.add_closer(step.bytes);
      has_its_call_ = may_stop && is_in_strict_call_ && held_.ends_with_sure_call();
      break;
  }
  if (stray_) return;
  if (!held_.has_calls() || (is_reasoning_ && held_.has_words())) {
    release(delta);
  } else if (held_.has_words()) {
    watch_for_stops();
  }
}

// A model may reason though it was told not to, or close its reasoning twice. The calls before the mark were drafts.
void ReplyParser::take_reasoning_closer(std::string_view mark, Delta& delta) {
  const bool is_paired = std::exchange(has_open_mark_, false);
  if (!has_answer_ && !held_.has_calls()) {
    after_mark_ = true;
    return;
  }
  if (!prose_.is_enclosed()) release(delta);
  if (!is_paired && !prose_.would_mention()) stray_ = Stray{mark.size(), prose_.is_line_blank()};
  held_.add_text(mark);
  add_plain(mark);
}

void ReplyParser::judge_stray(const ReplyScanner::Step& next, Delta& delta) {
  using Kind = ReplyScanner::Step::Kind;
  if (!stray_) return;
  bool is_dropped = next.kind == Kind::kCallOpener || next.kind == Kind::kReasoningCloser;
  if (next.kind == Kind::kText) {
    const size_t word = next.bytes.find_first_not_of(core::kAsciiSpace);
    is_dropped = stray_->starts_line && next.bytes.find('\n') < word;
    if (!is_dropped && word == std::string_view::npos) return;
  }
  release(delta, is_dropped ? stray_->size : 0);
}

void ReplyParser::add_plain(std::string_view bytes) {
  prose_.push(bytes);
  has_answer_ |= !is_reasoning_ && !is_blank(bytes);
}

void ReplyParser::watch_for_stops() {
  if (!watch_) watch_.emplace(stops_);
  if (watched_ == 0) watch_->flush();
  watch_->push(held_.tail().substr(watched_));
  watched_ = held_.tail().size();
}

void ReplyParser::cross_mark(bool is_reasoning, Delta& delta) {
  release(delta);
  end_character(delta);
  is_reasoning_ = is_reasoning;
  after_mark_ = true;
  prose_ = {};
}

// Of reasoning that was never closed: what the model went on from, or might have, stays reasoning.
void ReplyParser::keep_only_last_calls(std::vector<HeldCalls::Piece>& pieces, bool is_cut) {
  const std::string_view text = held_.text();
  auto first = pieces.end();
  for (auto piece = pieces.rbegin(); piece != pieces.rend() && !is_cut; ++piece) {
    if (piece->call) {
      first = std::prev(piece.base());
    } else if (!is_blank(text.substr(piece->begin, piece->end - piece->begin))) {
      break;
    }
  }
  const size_t end = first == pieces.end() ? text.size() : first->begin;
  if (first != pieces.end()) reasoning_tokens_ -= tokens_ - origin_of(end)->token;
  pieces.insert(pieces.erase(pieces.begin(), first), {0, end});
  std::erase_if(pieces, [](const HeldCalls::Piece& piece) { return piece.begin > 0 && !piece.call; });
}

std::vector<ReplyParser::Origin>::const_iterator ReplyParser::origin_of(size_t offset) const {
  return std::prev(std::ranges::upper_bound(origins_, offset, {}, &Origin::begin));
}

// All that is held is text, and is given from `begin` on.
void ReplyParser::release(Delta& delta, size_t begin) {
  give_text(begin, held_.text().size(), delta);
  stray_.reset();
  held_.clear();
  origins_.assign(1, {0, tokens_});
}

void ReplyParser::give_text(size_t begin, size_t end, Delta& delta) {
  while (begin < end && !stops_.stopped()) {
    const auto origin = origin_of(begin);
    const size_t next = origin + 1 == origins_.end() ? end : std::min(end, origin[1].begin);
    std::string_view bytes = std::string_view(held_.text()).substr(begin, next - begin);
    begin = next;
    if (after_mark_) bytes.remove_prefix(std::min(bytes.find_first_not_of('\n'), bytes.size()));
    if (bytes.empty()) continue;
    after_mark_ = false;
    if (!is_reasoning_) delta.content_tokens.push_back({origin->token, bytes.size()});
    std::string text;
    const std::string joined = unfinished_.append(bytes);
    unfinished_ = core::append_repaired_utf8(joined, text);
    add_text(std::move(text), delta);
  }
}

void ReplyParser::give_call(ToolCall call, Delta& delta) {
  end_character(delta);
  show(stops_.flush(), delta);
  delta.reasoning += std::exchange(held_reasoning_, {});
  held_space_.clear();
  after_call_ = true;
  forces_content_ = false;
  delta.calls.push_back(std::move(call));
}

void ReplyParser::end_character(Delta& delta) {
  if (!std::exchange(unfinished_, {}).empty()) add_text(std::string(core::kReplacementCharacter), delta);
}

// The white space between two calls is not searched for stop strings.
void ReplyParser::add_text(std::string text, Delta& delta) {
  if (is_reasoning_) {
    (forces_content_ ? held_reasoning_ : delta.reasoning) += text;
    return;
  }
  if (after_call_) {
    held_space_ += text;
    if (is_blank(text)) return;
    text = std::exchange(held_space_, {});
    after_call_ = false;
  }
  show(stops_.push(text), delta);
}

void ReplyParser::show(const std::string& text, Delta& delta) {
  const size_t end = reads_calls_ || forces_content_ ? text.find_last_not_of(core::kAsciiSpace) + 1 : text.size();
  if (end > 0) {
    forces_content_ = false;
    delta.reasoning += std::exchange(held_reasoning_, {});
    delta.content.append(std::exchange(held_space_, {})).append(text, 0, end);
  }
  held_space_.append(text, end);
}

}  // namespace tf::host
