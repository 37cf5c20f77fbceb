// The input is a message with each kind of length, count and index that a Reader checks.
#include "core/util/wire.h"

#include <set>

#include "tests/fuzz/fuzz.h"

namespace {

struct Message {
  std::variant<int32_t, std::string> either;
  std::vector<uint16_t> flat;
  std::vector<std::shared_ptr<const std::string>> shared;
  std::map<std::string, std::set<int32_t>> tree;
};

}  // namespace

void fuzz(std::string_view input) {
  using namespace tf::core::wire;
  Message message;
  try {
    message = Reader(input).next<Message>();
  } catch (const std::runtime_error&) {
    return;
  }
  const Packet packet = encode(message);
  require(packet.bytes.size() <= input.size() && encode(decode<Message>(packet)).bytes == packet.bytes);
}
