#pragma once

#include <boost/json/value.hpp>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "host/api/fields.h"
#include "host/generation/request/request.h"

namespace tf::host {

// One message, as a dialect's reader gathers it. The methods throw InputError.
struct Turn {
  // A line break parts two texts that do not meet at white space, and a blank line two paragraphs.
  void add_text(std::string_view more);
  void add_paragraph(std::string_view more);
  void add_media(core::MediaKind kind, std::string url, const Field& part);
  void add_call(const Field& id, const std::string& tool, boost::json::object arguments);
  bool has_content() const { return !text.empty() || !parts.empty(); }

  std::string role;
  std::string name = {};
  std::string call_id = {};  // of a tool's result
  std::string reasoning = {};
  boost::json::array calls = {};
  boost::json::array parts = {};  // through the last of the media
  std::string text = {};          // after that
  std::vector<core::Media> media = {};
};

// Brings any dialect's messages into the shape that chat templates take.
class History {
 public:
  // The turn stays where it is as more are added.
  Turn& add(std::string role) { return turns_.emplace_back(Turn{std::move(role)}); }
  // Null unless the last turn has this role.
  Turn* last(std::string_view role) { return !turns_.empty() && turns_.back().role == role ? &turns_.back() : nullptr; }
  // If the last turn is an assistant's text, removes it, and makes it the start of the answer.
  bool take_prefill(Conversation& chat);
  // Joins the system messages at the start, and puts results in the order of their calls: most templates write no ids.
  void move_into(Conversation& chat) &&;

 private:
  void join_leading_systems();
  void order_results();

  std::deque<Turn> turns_;
};

// Appends a part of a text as Turn::add_text does.
void append_part(std::string& text, std::string_view more);

// One of OpenAI's roles, with `developer` as `system`.
std::string read_role(const Field& field);
// A call's arguments, as an object or as the text of one.
boost::json::object read_arguments(const Field& arguments);

// Reasoning as the opaque string that some clients carry for a server. It is encoded, not encrypted.
std::string seal_reasoning(std::string_view reasoning);
// Empty if the field is absent or from another server.
std::string unseal_reasoning(const Field& sealed);

}  // namespace tf::host
