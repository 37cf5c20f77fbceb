#pragma once

#include <boost/json/value.hpp>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/api/fields.h"
#include "host/generation/request/parts.h"
#include "host/generation/request/request.h"

namespace tf::host {

// One message, as a dialect's reader gathers it. The methods throw InputError.
struct Turn {
  // A line break parts two texts that do not meet at white space, and a blank line two paragraphs.
  void add_text(std::string_view more);
  void add_paragraph(std::string_view more);
  void add_media(core::MediaKind kind, std::string url, const Field& part);
  // A PDF or a text, or a picture. `title` may be empty.
  void add_file(const std::string& title, std::string url, const Field& part);
  // A note in the place of a part that is not supported. History refuses the part instead if it is in the system
  // prompt, or the user has just sent it.
  void add_unread(const Field& part, const std::string& complaint);
  // Has `read` add each part of `content`. One that it refuses is treated as by add_unread(). Plain data in a tool's
  // result, such as {"temp": 3}, is shown as JSON.
  void add_parts(const Field& content, const std::function<void(const Field& part, Turn& turn)>& read);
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
  std::vector<File> files = {};
  std::optional<core::InputError> unread = {};  // the first such part's refusal
  bool is_relayed = false;                      // a user's message that comes from another agent

 private:
  bool takes_attachment(const Field& part);
  void add_attachment_part(std::string_view type);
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
  std::optional<size_t> find_fresh() const;

  std::deque<Turn> turns_;
};

// OpenAI's, in either dialect: `file_data` or `file_url`, and `filename`, which are members of `file`.
void read_file_part(const Field& part, const Field& file, Turn& turn);

// As {"url": ...}, or the URL alone.
std::string read_url(const Field& field);
// A past call's tool. A stream that was cut off may have left it out.
inline std::string read_tool_name(const Field& name) { return name.string_or("unknown"); }
// One of OpenAI's roles, with `developer` as `system` and `function` as `tool`.
std::string read_role(const Field& field);
// A call's arguments, as an object or as the text of one. Anything else, such as a text that was cut off, becomes the
// one argument `malformed_arguments`.
boost::json::object read_arguments(const Field& arguments);

// Reasoning as the opaque string that some clients carry for a server. It is encoded, not encrypted.
std::string seal_reasoning(std::string_view reasoning);
// Empty if the field is absent or from another server, or damaged.
std::string unseal_reasoning(const Field& sealed);

}  // namespace tf::host
