#pragma once

#include <boost/json/value.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/marked_text.h"

namespace tf::core {

// Of digits, which a template's filters leave as they are. No user can foresee it.
std::string fresh_word();

// Gets the marks that assistants' texts mention through a chat template, as words that it does not know.
class HiddenMarks {
 public:
  // Both outlive it. An empty mark is ignored.
  HiddenMarks(const boost::json::array& messages, const std::vector<std::string>& marks);

  const boost::json::array& messages() const { return disguised_ ? *disguised_ : given_; }
  // The template's text, with the marks back in their places as the user's text.
  MarkedText restore(MarkedText rendered) const;

 private:
  std::string disguise(std::string_view text);

  const boost::json::array& given_;
  const std::vector<std::string>& marks_;
  std::vector<std::string> disguises_;  // one for each mark, if any is mentioned
  std::optional<boost::json::array> disguised_;
};

}  // namespace tf::core
