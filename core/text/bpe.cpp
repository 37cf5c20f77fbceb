#include "core/text/bpe.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <string>

#include "core/text/utf8.h"
#include "core/util/error.h"

namespace tf::core {
namespace {

constexpr int32_t kNoToken = -1;

uint64_t pack(uint32_t high, uint32_t low) { return (uint64_t{high} << 32) | low; }

}  // namespace

Bpe::Bpe(const TokenizerSpec& spec, size_t window) : spec_(spec), window_(window) {
  byte_ids_.fill(kNoToken);
  ids_.reserve(spec.tokens.size());
  for (int32_t id = 0; id < std::ssize(spec.tokens); ++id) {
    const Token& token = spec.tokens[id];
    if (token.ordinary) ids_.emplace(token.spelling(), id);
    if (token.spelling().size() != 1) continue;
    int32_t& of_byte = byte_ids_[static_cast<uint8_t>(token.spelling()[0])];
    if (token.ordinary || (token.fallback && of_byte == kNoToken)) of_byte = id;
  }
  merges_.reserve(spec.merges.size());
  for (uint32_t rank = 0; rank < spec.merges.size(); ++rank) {
    const Merge& merge = spec.merges[rank];
    const auto is_ordinary = [&](int32_t id) { return spec.tokens[id].ordinary; };
    if (is_ordinary(merge.left) && is_ordinary(merge.right) && is_ordinary(merge.result)) {
      merges_[pack(merge.left, merge.right)] = {rank, merge.result};
    }
  }
}

std::optional<int32_t> Bpe::find_token(std::string_view spelling) const {
  if (spelling.size() == 1) {
    const int32_t id = byte_ids_[static_cast<uint8_t>(spelling[0])];
    return id == kNoToken ? std::nullopt : std::optional(id);
  }
  const auto found = ids_.find(spelling);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<int32_t> Bpe::spell(std::string_view word) const {
  std::vector<int32_t> symbols;
  symbols.reserve(word.size());
  while (!word.empty()) {
    const std::string_view symbol = word.substr(0, spec_.byte_level ? 1 : first_character(word).size);
    word.remove_prefix(symbol.size());
    if (const std::optional<int32_t> id = find_token(symbol)) {
      symbols.push_back(*id);
      continue;
    }
    for (const unsigned char byte : symbol) {
      if (byte_ids_[byte] != kNoToken) {
        symbols.push_back(byte_ids_[byte]);
      } else if (!spec_.drops_unknown_bytes) {
        // The file asks for its unknown token, which is a control token.
        throw InputError("the text has the byte " + std::to_string(byte) + ", which the vocabulary cannot spell");
      }
    }
  }
  return symbols;
}

size_t Bpe::symbols_in(int32_t id) const {
  const Token& token = spec_.tokens[id];
  const std::string_view spelling = token.spelling();
  if (spec_.byte_level || token.fallback) return spelling.size();
  return spelling.size() - std::ranges::count_if(spelling, is_continuation_byte);
}

std::vector<int32_t> Bpe::merge(std::span<const int32_t> symbols) const {
  // A merged token takes the place of its left part. The link before the first wraps around, to past the end.
  std::vector<int32_t> ids(symbols.begin(), symbols.end());
  struct Links {
    uint32_t previous;
    uint32_t next;
  };
  const auto size = static_cast<uint32_t>(ids.size());
  std::vector<Links> links(size);
  for (uint32_t at = 0; at < size; ++at) links[at] = {at - 1, at + 1};

  const auto outcome_at = [&](uint32_t at) -> const Outcome* {
    if (at >= size || ids[at] == kNoToken || links[at].next == size) return nullptr;
    const auto found = merges_.find(pack(ids[at], ids[links[at].next]));
    return found == merges_.end() ? nullptr : &found->second;
  };
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> candidates;  // rank, then place
  const auto offer = [&](uint32_t at) {
    if (const Outcome* outcome = outcome_at(at)) candidates.push(pack(outcome->rank, at));
  };

  for (uint32_t at = 0; at < size; ++at) offer(at);
  while (!candidates.empty()) {
    const uint64_t candidate = candidates.top();
    candidates.pop();
    const auto at = static_cast<uint32_t>(candidate);
    const Outcome* outcome = outcome_at(at);
    if (outcome == nullptr || pack(outcome->rank, at) != candidate) continue;  // a neighbour merged first
    const uint32_t right = links[at].next;
    ids[at] = outcome->id;
    ids[right] = kNoToken;
    links[at].next = links[right].next;
    if (links[at].next < size) links[links[at].next].previous = at;
    offer(links[at].previous);
    offer(at);
  }
  std::erase(ids, kNoToken);
  return ids;
}

// A row of tokens is a word's encoding exactly when each two neighbours, merged on their own, stay those two tokens.
// So each window takes back the last few tokens and merges their symbols again along with its own. If the first of them
// comes out the same, it still suits the token before it, and the whole row stands; if not, twice as many go back.
size_t Bpe::encode(std::string_view word, std::vector<int32_t>& ids, const std::function<void(size_t)>& watch) const {
  if (watch) watch(ids.size());
  if (const std::optional<int32_t> whole = spec_.ignore_merges ? find_token(word) : std::nullopt) {
    ids.push_back(*whole);
    return word.size();
  }
  const std::vector<int32_t> symbols = spell(word);
  const size_t first = ids.size();
  size_t work = 0;
  for (size_t done = 0; done < symbols.size(); done += window_) {
    if (watch && done > 0) watch(ids.size());
    const size_t end = std::min(done + window_, symbols.size());
    for (size_t taken_back = 2;; taken_back *= 2) {
      const size_t kept = ids.size() - std::min(taken_back, ids.size() - first);
      size_t begin = done;
      for (size_t i = kept; i < ids.size(); ++i) begin -= symbols_in(ids[i]);
      const std::vector<int32_t> merged = merge(std::span(symbols).subspan(begin, end - begin));
      work += end - begin;
      if (kept == first || merged.front() == ids[kept]) {
        ids.resize(kept);
        ids.insert(ids.end(), merged.begin(), merged.end());
        break;
      }
    }
  }
  return work;
}

}  // namespace tf::core
