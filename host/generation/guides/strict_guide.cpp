#include "host/generation/guides/strict_guide.h"

#include <utility>

#include "core/text/grammar/masks.h"
#include "host/generation/tools/call_position.h"

namespace tf::host {
namespace {

using Mask = std::shared_ptr<const core::TokenMask>;

struct Common {
  CallSyntax calls;
  core::grammar::Masks masks;
  // The last mask that had marks added, which serves for most of a long text.
  struct {
    Mask plain;
    std::vector<int32_t> marks;
    Mask with_marks;
  } last = {};
};

class StrictGuide final : public core::Guide {
 public:
  StrictGuide(std::shared_ptr<Common> common, ReplyScanner reply, std::shared_ptr<const Guide> outer)
      : common_(std::move(common)), reply_(std::move(reply)), outer_(std::move(outer)) {}

  // Inside a call, the outer guide's mask can only be that of a forced start, or of a thinking budget that cuts a draft
  // short.
  Mask allowed() const override {
    Mask mask = outer_ ? outer_->allowed() : nullptr;
    const CallScanner* call = reply_.call();
    if (mask || call == nullptr || call->position() == nullptr) return mask;
    return with_quoted_marks(common_->masks.at(*call->position()), *call);
  }

  std::shared_ptr<const Guide> after(int32_t token) const override {
    auto next = std::make_shared<StrictGuide>(common_, reply_, outer_ ? outer_->after(token) : nullptr);
    next->reply_.push(token);
    return next;
  }

 private:
  // The masks' vocabulary has no control tokens, and an argument may quote a call.
  Mask with_quoted_marks(Mask plain, const CallScanner& call) const {
    const CallSyntax& calls = common_->calls;
    std::vector<int32_t> marks;
    if (call.quotes(calls.dialect->open)) marks.push_back(calls.open);
    if (call.quotes(calls.dialect->close)) marks.push_back(calls.close);
    if (marks.empty()) return plain;
    if (plain != common_->last.plain || marks != common_->last.marks) {
      core::TokenMask mask = *plain;
      for (const int32_t mark : marks) core::grammar::allow(mask, mark);
      common_->last = {std::move(plain), std::move(marks), std::make_shared<const core::TokenMask>(std::move(mask))};
    }
    return common_->last.with_marks;
  }

  std::shared_ptr<Common> common_;
  ReplyScanner reply_;
  std::shared_ptr<const Guide> outer_;
};

}  // namespace

std::shared_ptr<const core::Guide> strict_guide(const CallSyntax& calls, ReplyScanner reply,
                                                std::shared_ptr<const core::grammar::Vocabulary> vocabulary,
                                                std::shared_ptr<const core::Guide> outer) {
  core::grammar::Masks masks(std::move(vocabulary), {calls.close});
  return std::make_shared<StrictGuide>(std::make_shared<Common>(Common{calls, std::move(masks)}), std::move(reply),
                                       std::move(outer));
}

}  // namespace tf::host
