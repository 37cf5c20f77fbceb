#include "host/api/stored_turns.h"

#include <utility>

#include "host/api/json_text.h"

namespace tf::host {
namespace {

namespace json = boost::json;

// The text of one array that has the elements of both.
std::string joined(std::string first, const std::string& second) {
  if (first == "[]" || second == "[]") return first == "[]" ? second : first;
  first.back() = ',';
  return first.append(second, 1);
}

}  // namespace

KeepResponse recall_turns(const std::shared_ptr<ResponseStore>& store, http::Exchange& exchange, Body& body) {
  const Field fields(body.value);
  fields.object();  // refuses any other body
  size_t recalled_bytes = 0;
  const auto recall = [&](const std::string& id) {
    json::array items;
    for (const ResponseStore::Items& text : store->find(exchange.client(), id)) {
      recalled_bytes += text->size();
      if (recalled_bytes > http::kMaxBodyBytes) {
        throw http::StatusError(413, "the stored items that the request refers to are larger than a body may be");
      }
      exchange.held().add(text->size());
      exchange.held().check_room();
      json::value kept = parse_json(*text, "a stored response");
      for (json::value& item : kept.as_array()) items.push_back(std::move(item));
    }
    return items;
  };

  const std::string previous = fields["previous_response_id"].string_or("");
  json::array earlier = recall(previous);
  if (!previous.empty() && earlier.empty()) {
    fields["previous_response_id"].refuse("names no response that is still stored; send the whole history as 'input'",
                                          "previous_response_not_found");
  }
  body.value.as_object()["previous_items"] = std::move(earlier);

  json::value said = json::array();  // `input` as items, if it is not
  if (const Field text = fields["input"]; text.is_string()) {
    said.get_array().emplace_back(json::object{{"role", "user"}, {"content", text.value()}});
  }
  json::value& input = fields["input"].is_array() ? body.value.at("input") : said;
  for (json::value& item : input.get_array()) {
    if (!item.is_object() || !is_item_reference(item.get_object())) continue;
    json::array found = recall(std::string(item.at("id").get_string()));
    if (found.size() == 1) item = std::move(found.front());
  }

  body.bytes += recalled_bytes;

  if (!fields["store"].boolean().value_or(true)) return nullptr;
  const auto asked = std::make_shared<const std::string>(to_json_text(input));
  exchange.held().add(asked->size());
  return [store, client = exchange.client(), previous, asked](const json::object& response) {
    const auto id_of = [](const json::value& id) { return std::string(id.as_string()); };
    for (const json::value& item : response.at("output").as_array()) {
      store->keep(client, id_of(item.at("id")), {}, "[" + to_json_text(item) + "]");
    }
    store->keep(client, id_of(response.at("id")), previous, joined(*asked, to_json_text(response.at("output"))));
  };
}

}  // namespace tf::host
