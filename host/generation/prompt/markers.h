#pragma once

#include <array>
#include <boost/json/fwd.hpp>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/models/vision/media.h"
#include "core/models/vision/tower_instance.h"
#include "core/text/marked_text.h"

namespace tf::host {

// A place in a prompt's text where rows belong.
struct Gap {
  size_t offset = 0;
  size_t media = 0;
  uint32_t first_row = 0;
  uint32_t rows = 0;
};

struct ExpandedText {
  core::MarkedText text;
  std::vector<Gap> gaps;  // ascending
};

// Gets one conversation's media through a chat template. The template writes a marker for each, and that is then
// replaced by what the tower lays out. A kind's markers stand for its media in order.
class Markers {
 public:
  // By MediaKind; empty for a kind that the model does not take.
  Markers(std::array<std::string, 2> markers, const std::vector<core::Media>& media);

  // Disguises the markers that a user typed beside media, since some templates would then write none of their own.
  void hide_typed(boost::json::array& messages) const;
  // Makes a string of each array of parts, with a stand-in for each marker, for a template that takes only strings in
  // the messages of this role.
  void flatten(boost::json::array& messages, std::string_view role) const;
  // What is wrong with the number of markers in a rendered text; empty if nothing is.
  std::string miscount(const core::MarkedText& text) const;

  void set_layouts(std::vector<core::Layout> layouts) { layouts_ = std::move(layouts); }
  const std::vector<core::Layout>& layouts() const { return layouts_; }
  // Also for a text that has only the first few of the media.
  ExpandedText expand(const core::MarkedText& text) const;

 private:
  struct Kind {
    std::string marker;
    std::string stand_in;
    std::string disguise;
    std::vector<size_t> media;
  };
  struct Hit {
    size_t offset;
    size_t size;
    size_t kind;
    bool typed;
  };

  std::vector<Hit> find(const core::MarkedText& text) const;

  std::array<Kind, 2> kinds_;
  std::vector<core::Layout> layouts_;
};

}  // namespace tf::host
