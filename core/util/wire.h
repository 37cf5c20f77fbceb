// Plain data to bytes and back, between two processes of the same program. An aggregate goes field by field, so a new
// field needs no code here.
#pragma once

#include <boost/pfr/core.hpp>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace tf::core {
class SharedBytes;
}

namespace tf::core::wire {

using Attachment = std::shared_ptr<const SharedBytes>;

struct Packet {
  std::string bytes;
  std::vector<Attachment> attachments = {};  // which travel as descriptors
  std::string_view mapped = {};              // in place of `bytes`, if those came as the last attachment
};

// Specialize it, with `put` and `get`, for a type that is none of those below.
template <typename T>
struct Codec;

class Writer {
 public:
  template <typename... T>
  void put(const T&... values) {
    (Codec<T>::put(*this, values), ...);
  }
  void put_bytes(const void* data, size_t size) { packet_.bytes.append(static_cast<const char*>(data), size); }

  // What many pointers share goes once. True if the contents are to follow.
  bool put_shared(const void* address) {
    const auto [entry, is_new] = shared_.try_emplace(address, shared_.size());
    put_bytes(&entry->second, sizeof(size_t));
    return is_new;
  }

  void attach(Attachment attachment) { packet_.attachments.push_back(std::move(attachment)); }

  Packet take() { return std::move(packet_); }

 private:
  Packet packet_;
  std::map<const void*, size_t> shared_ = {{nullptr, 0}};
};

// Throws std::runtime_error for bytes that no Writer wrote.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}
  explicit Reader(const Packet& packet)
      : rest_(packet.mapped.empty() ? packet.bytes : packet.mapped), attachments_(packet.attachments) {}

  template <typename... T>
  void get(T&... values) {
    (Codec<T>::get(*this, values), ...);
  }
  template <typename T>
  T next() {
    T value{};
    get(value);
    return value;
  }
  std::string_view get_bytes(size_t size) {
    require(size <= rest_.size());
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }
  // Of things that each take a byte or more.
  size_t get_count() {
    const auto count = get_size();
    require(count <= rest_.size());
    return count;
  }

  Attachment get_attachment() {
    require(!attachments_.empty());
    return std::exchange(attachments_, attachments_.subspan(1)).front();
  }

  // `read` gives the contents, the first time.
  template <typename T, typename Read>
  std::shared_ptr<const T> get_shared(const Read& read) {
    const size_t index = get_size();
    require(index <= shared_.size());
    if (index == shared_.size()) {
      shared_.emplace_back();
      std::shared_ptr<const void> contents = read();
      shared_[index] = std::move(contents);
    }
    return std::static_pointer_cast<const T>(shared_[index]);
  }

  static void require(bool holds) {
    if (!holds) throw std::runtime_error("a message is damaged");
  }

 private:
  size_t get_size() {
    size_t size = 0;
    std::memcpy(&size, get_bytes(sizeof(size)).data(), sizeof(size));
    return size;
  }

  std::string_view rest_;
  std::span<const Attachment> attachments_;
  std::vector<std::shared_ptr<const void>> shared_ = {nullptr};
};

template <typename T>
Packet encode(const T& value) {
  Writer out;
  out.put(value);
  return out.take();
}

template <typename T>
T decode(const Packet& packet) {
  return Reader(packet).next<T>();
}

// What can be copied bytewise is, so it must hold no pointer that the other side will follow.
template <typename T>
struct Codec {
  static_assert(!std::is_pointer_v<T>);

  static void put(Writer& out, const T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      out.put_bytes(&value, sizeof(T));
    } else {
      boost::pfr::for_each_field(value, [&](const auto& field) { out.put(field); });
    }
  }
  static void get(Reader& in, T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      std::memcpy(static_cast<void*>(&value), in.get_bytes(sizeof(T)).data(), sizeof(T));
    } else {
      boost::pfr::for_each_field(value, [&](auto& field) { in.get(field); });
    }
  }
};

// A view that is read points into the message.
template <typename Text>
requires std::is_same_v<Text, std::string> || std::is_same_v<Text, std::string_view>
struct Codec<Text> {
  static void put(Writer& out, std::string_view text) {
    out.put(text.size());
    out.put_bytes(text.data(), text.size());
  }
  static void get(Reader& in, Text& text) { text = in.get_bytes(in.get_count()); }
};

template <>
struct Codec<std::filesystem::path> {
  static void put(Writer& out, const std::filesystem::path& path) { out.put(path.native()); }
  static void get(Reader& in, std::filesystem::path& path) { path = in.next<std::string>(); }
};

template <typename T>
struct Codec<std::vector<T>> {
  static constexpr bool kIsFlat = std::is_trivially_copyable_v<T> && !std::is_same_v<T, std::string_view>;

  static void put(Writer& out, const std::vector<T>& values) {
    out.put(values.size());
    if constexpr (kIsFlat) {
      out.put_bytes(values.data(), values.size() * sizeof(T));
    } else {
      for (const T& value : values) out.put(value);
    }
  }
  static void get(Reader& in, std::vector<T>& values) {
    values.resize(in.get_count());
    if constexpr (kIsFlat) {
      const std::string_view bytes = in.get_bytes(values.size() * sizeof(T));
      bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
    } else {
      for (T& value : values) in.get(value);
    }
  }
};

// A set or a map.
template <typename Tree>
requires requires { typename Tree::key_compare; }
struct Codec<Tree> {
  static constexpr bool kIsMap = requires { typename Tree::mapped_type; };

  static void put(Writer& out, const Tree& tree) {
    out.put(tree.size());
    for (const auto& entry : tree) {
      if constexpr (kIsMap) {
        out.put(entry.first, entry.second);
      } else {
        out.put(entry);
      }
    }
  }
  static void get(Reader& in, Tree& tree) {
    tree.clear();
    for (size_t count = in.get_count(); count > 0; --count) {
      if constexpr (kIsMap) {
        in.get(tree[in.next<typename Tree::key_type>()]);
      } else {
        tree.insert(in.next<typename Tree::key_type>());
      }
    }
  }
};

template <typename First, typename Second>
struct Codec<std::pair<First, Second>> {
  static void put(Writer& out, const std::pair<First, Second>& pair) { out.put(pair.first, pair.second); }
  static void get(Reader& in, std::pair<First, Second>& pair) { in.get(pair.first, pair.second); }
};

template <typename T>
struct Codec<std::optional<T>> {
  static void put(Writer& out, const std::optional<T>& value) {
    out.put(value.has_value());
    if (value) out.put(*value);
  }
  static void get(Reader& in, std::optional<T>& value) {
    value.reset();
    if (in.next<bool>()) value.emplace(in.next<T>());
  }
};

template <typename... T>
struct Codec<std::variant<T...>> {
  static void put(Writer& out, const std::variant<T...>& value) {
    out.put(value.index());
    std::visit([&](const auto& held) { out.put(held); }, value);
  }
  static void get(Reader& in, std::variant<T...>& value) {
    const auto index = in.next<size_t>();
    size_t place = 0;
    Reader::require(((place++ == index && (value = in.next<T>(), true)) || ...));
  }
};

template <typename T>
struct Codec<std::shared_ptr<const T>> {
  static void put(Writer& out, const std::shared_ptr<const T>& value) {
    if (out.put_shared(value.get())) out.put(*value);
  }
  static void get(Reader& in, std::shared_ptr<const T>& value) {
    value = in.get_shared<T>([&] { return std::make_shared<const T>(in.next<T>()); });
  }
};

// Only whether there is a callback goes over. The one that arrives does nothing.
template <typename Result, typename... Args>
struct Codec<std::function<Result(Args...)>> {
  static void put(Writer& out, const std::function<Result(Args...)>& callback) { out.put(callback != nullptr); }
  static void get(Reader& in, std::function<Result(Args...)>& callback) {
    if (in.next<bool>()) callback = [](const auto&...) { return Result(); };
  }
};

}  // namespace tf::core::wire
