#include "core/worker/channel.h"

#include <gtest/gtest.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <future>

#include "core/util/bytes.h"

namespace tf::core {
namespace {

using Buffers = std::vector<wire::Attachment>;

std::shared_ptr<SharedBytes> filled(size_t size, char value) {
  auto bytes = std::make_shared<SharedBytes>(size);
  std::fill_n(bytes->data(), size, value);
  return bytes;
}

size_t open_descriptors() { return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd")); }

class ChannelTest : public testing::Test {
 protected:
  ChannelTest() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    sender_ = std::make_unique<Channel>(Descriptor(ends[0]));
    receiver_ = std::make_unique<Channel>(Descriptor(ends[1]));
    getrlimit(RLIMIT_NOFILE, &limit_);
    SharedBytes::keep_descriptors(16);
  }
  ~ChannelTest() override { setrlimit(RLIMIT_NOFILE, &limit_); }

  void allow_descriptors(rlim_t count) const {
    const rlimit lowered{count, limit_.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &lowered), 0);
  }

  Message pass(const wire::Packet& packet) {
    const auto sending = std::async(std::launch::async, [&] { sender_->send(Subject::kAnswer, 7, packet); });
    while (true) {
      if (std::optional<Message> message = receiver_->receive()) return std::move(*message);
      pollfd readable{receiver_->descriptor(), POLLIN, 0};
      poll(&readable, 1, -1);
    }
  }

  Buffers pass(const Buffers& buffers) { return wire::decode<Buffers>(pass(wire::encode(buffers)).body.value()); }

 private:
  std::unique_ptr<Channel> sender_;
  std::unique_ptr<Channel> receiver_;
  rlimit limit_{};
};

TEST_F(ChannelTest, LargeBytesGoThereAndBackWithoutACopy) {
  const auto large = filled(kMiB, 'a');
  const auto small = filled(100, 'b');
  const Buffers sent{large, small, nullptr, large};
  EXPECT_LT(wire::encode(sent).bytes.size(), 200);
  const Buffers back = pass(pass(sent));
  large->data()[kMiB - 1] = 'z';
  EXPECT_EQ(back.at(0)->view(), large->view());
  EXPECT_EQ(back.at(1)->view(), small->view());
  EXPECT_EQ(back, (Buffers{back[0], back[1], nullptr, back[0]}));
}

TEST_F(ChannelTest, ALargeBodyBypassesTheSocket) {
  const std::pair<std::string, Buffers> sent{std::string(2 * kMiB, 'x'), {filled(kMiB, 'a')}};
  const wire::Packet body = pass(wire::encode(sent)).body.value();
  EXPECT_TRUE(body.bytes.empty());
  const auto [text, buffers] = wire::decode<std::pair<std::string, Buffers>>(body);
  EXPECT_EQ(text, sent.first);
  EXPECT_EQ(buffers.at(0)->view(), sent.second[0]->view());
}

TEST_F(ChannelTest, PastTheDescriptorsThatMayBeKeptBytesAreCopiedAndNoneStaysOpen) {
  const size_t before = open_descriptors();
  {
    Buffers sent;
    for (char value = 0; value < 40; ++value) sent.push_back(filled(kMiB / 2, value));
    const Buffers there = pass(sent);
    EXPECT_TRUE(std::ranges::equal(pass(there), sent, {}, &SharedBytes::view, &SharedBytes::view));
    EXPECT_EQ(open_descriptors(), before + sent.size() + 16);
  }
  EXPECT_EQ(open_descriptors(), before);
}

TEST_F(ChannelTest, WithNoDescriptorLeftOnlyThatMessageLosesItsBody) {
  const Buffers sent{filled(kMiB, 'a'), filled(kMiB, 'b')};
  const wire::Packet packet = wire::encode(sent);
  // UBSan opens a pipe to check each type that it meets for the first time.
  EXPECT_TRUE(pass(packet).body);
  allow_descriptors(1);
  const Message lost = pass(packet);
  allow_descriptors(64);
  EXPECT_EQ(lost.id, 7);
  EXPECT_FALSE(lost.body);
  EXPECT_EQ(pass(sent).at(1)->view(), sent[1]->view());
}

}  // namespace
}  // namespace tf::core
