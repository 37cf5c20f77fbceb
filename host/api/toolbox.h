#pragma once

#include <boost/json/value.hpp>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "host/api/fields.h"
#include "host/generation/request/request.h"
#include "host/generation/tools/tool_call.h"

namespace tf::host {

// A call as the client knows it.
struct ClientCall {
  std::string space;  // its tool's namespace, if any
  std::string name;
  bool is_custom = false;
  std::string payload;  // a custom tool's input, or else the arguments
};

// A request's tools, each made into the plain function that a chat template knows, and the way back from a call.
// The methods that read fields throw InputError.
class Toolbox {
 public:
  // One entry of `tools`, in either of OpenAI's shapes. Hosted tools are left out.
  void add_openai(const Field& tool);
  void add_anthropic(const Field& tool);
  // The `tools` of a configuration_update, which may be absent: `replace`, or `add` and `remove`.
  void update_openai(const Field& update);

  // From `tool_choice` and `parallel_tool_calls`.
  ToolChoice read_openai_choice(const Field& body) const;
  ToolChoice read_anthropic_choice(const Field& choice) const;

  // Leaves what `to_client` needs.
  boost::json::array take_definitions();
  bool empty() const { return origins_.empty(); }
  ClientCall to_client(const ToolCall& call) const;

  static std::string flat_name(const std::string& space, const std::string& name);
  static boost::json::object custom_arguments(const std::string& input);

 private:
  void add_member(const Field& tool, const std::string& space, const std::string& preface);
  void add(const Field& name, ClientCall origin, boost::json::object function, const Field& strict);
  void set_offered(const Field& reference, bool is_offered);
  std::vector<std::string> every_name(const Field& choice) const;
  std::string offered(const Field& name, const std::string& space = {}) const;

  boost::json::object definitions_;  // by flat name, in the order of their coming
  std::set<std::string> withdrawn_;  // until take_definitions drops them
  bool is_updating_ = false;
  std::map<std::string, ClientCall> origins_;  // by flat name
  std::set<std::string> strict_;
};

}  // namespace tf::host
