#include "core/text/grammar/formats.h"

#include <fmt/core.h>

#include <map>
#include <string>

namespace tf::core::grammar {
namespace {

std::string uuid(const std::string& version, const std::string& variant) {
  const std::string hex = "[0-9a-fA-F]";
  return hex + "{8}-" + hex + "{4}-" + version + hex + "{3}-" + variant + hex + "{3}-" + hex + "{12}";
}

std::string base64(const std::string& digit) {
  return "(" + digit + "{4})*(" + digit + "[AQgw]==|" + digit + "{2}[AEIMQUYcgkosw048]=)?";
}

std::string ipv6() {
  constexpr std::string_view kGroup = "[0-9a-fA-F]{1,4}";
  std::string forms = fmt::format("({0}:){{7}}{0}", kGroup);
  for (int before = 0; before <= 7; ++before) {
    forms += before == 0 ? "|::" : fmt::format("|({}:){{{}}}:", kGroup, before);
    if (before < 7) forms += fmt::format("({0}(:{0}){{0,{1}}})?", kGroup, 6 - before);
  }
  return forms;
}

std::map<std::string_view, std::string> make_patterns() {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string date = "((?!0000)\\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|" +
                           std::string("(0[13578]|1[02])-31)|(\\d\\d") + fourth + "|" + fourth + "00)-02-29)";
  const std::string minute = "([01]\\d|2[0-3]):[0-5]\\d";
  const std::string time = minute + ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" + minute + ")";
  const std::string n = "\\d{1,5}";
  const std::string clock = "T(" + n + "H(" + n + "M(" + n + "S)?)?|" + n + "M(" + n + "S)?|" + n + "S)";
  const std::string days = "(" + n + "Y(" + n + "M(" + n + "D)?)?|" + n + "M(" + n + "D)?|" + n + "D)";
  const std::string octet = "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)";
  const std::string ipv4 = "(" + octet + "\\.){3}" + octet;
  const std::string ipv4_interface = ipv4 + "/(3[0-2]|[12]?\\d)";
  const std::string ipv6_interface = "(" + ipv6() + ")/(12[0-8]|1[01]\\d|[1-9]?\\d)";
  const std::string label = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
  const std::string short_label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,38}[a-zA-Z0-9])?";  // six stay under 253 characters
  const std::string domain = "(" + label + "\\.)+[a-zA-Z]{2,}";
  const std::string atom = "[\\w%+'-]+";
  const std::string host = "((" + label + "\\.)*[a-zA-Z]+(-?[a-zA-Z0-9])*|" + ipv4 + ")(:[1-9]\\d{0,3})?";
  const std::string in_path = "([\\w.~!$&'()*+,;=:@/-]|%[0-9a-fA-F]{2})";
  const std::string tail = "(\\?(" + in_path + "|\\?)*)?(#(" + in_path + "|\\?)*)?";
  // Pydantic's "uri" is most often a web address.
  const std::string uri = "https?://" + host + "(/" + in_path + "*)?" + tail;

  std::map<std::string_view, std::string> patterns = {
      {"date", date},
      {"time", time},
      {"date-time", date + "T" + time},
      {"duration", "P(" + days + "(" + clock + ")?|" + clock + "|" + n + "W)"},
      {"email", atom + "(\\." + atom + ")*@" + domain},
      {"hostname", short_label + "(\\." + short_label + "){0,5}"},
      {"ipv4", ipv4},
      {"ipv6", ipv6()},
      {"ipvanyaddress", ipv4 + "|" + ipv6()},
      {"ipv4interface", ipv4_interface},
      {"ipv6interface", ipv6_interface},
      {"ipvanyinterface", ipv4_interface + "|" + ipv6_interface},
      {"fraction", "-?\\d+(/[1-9]\\d*)?"},
      {"uri", uri},
      {"uri-reference", uri + "|(/(?!/)" + in_path + "*)?" + tail},
      {"uuid", uuid("[0-9a-fA-F]", "[0-9a-fA-F]")},
      {"uuid1", uuid("1", "[89abAB]")},
      {"uuid3", uuid("3", "[89abAB]")},
      {"uuid4", uuid("4", "[89abAB]")},
      {"uuid5", uuid("5", "[89abAB]")},
      {"uuid6", uuid("6", "[89abAB]")},
      {"uuid7", uuid("7", "[89abAB]")},
      {"uuid8", uuid("8", "[89abAB]")},
      {"base64", base64("[A-Za-z0-9+/]")},
      {"base64url", base64("[A-Za-z0-9_-]")}};
  for (auto& [format, pattern] : patterns) pattern = std::string("^(").append(pattern).append(")$");
  for (const char* format : {"binary", "password", "path", "file-path", "directory-path"}) patterns[format] = "";
  return patterns;
}

}  // namespace

std::optional<std::string_view> format_pattern(std::string_view format) {
  static const std::map<std::string_view, std::string> kPatterns = make_patterns();
  const auto found = kPatterns.find(format);
  return found != kPatterns.end() ? std::optional<std::string_view>(found->second) : std::nullopt;
}

}  // namespace tf::core::grammar
