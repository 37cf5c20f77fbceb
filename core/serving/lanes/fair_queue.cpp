#include "core/serving/lanes/fair_queue.h"

#include <algorithm>
#include <utility>

namespace tf::core {
namespace {

const Stream* if_alone(const Stream& stream) { return stream.request.group == 0 ? &stream : nullptr; }

// The first of those that hold the fewest lanes, among the ones that wait; or null.
template <typename Holder, typename Waits>
Holder* least_served(std::list<Holder>& holders, Waits waits) {
  Holder* best = nullptr;
  for (Holder& holder : holders) {
    if ((best == nullptr || holder.lanes < best->lanes) && waits(holder)) best = &holder;
  }
  return best;
}

}  // namespace

void FairQueue::add(std::unique_ptr<Stream>&& stream) {
  auto [client, group] = find(*stream);
  try {
    if (client == clients_.end()) {
      client = clients_.insert(client, Client{stream->request.client});
      group = client->groups.end();
    }
    if (group == client->groups.end()) group = client->groups.insert(group, {stream->request.group, if_alone(*stream)});
    group->waiting.push_back(std::move(stream));
  } catch (const std::bad_alloc&) {
    drop_unused();
    throw;
  }
  ++size_;
}

Stream* FairQueue::next() {
  const auto waits = [](const Group& group) { return !group.waiting.empty(); };
  Client* client = least_served(clients_, [&](const Client& one) { return std::ranges::any_of(one.groups, waits); });
  return client == nullptr ? nullptr : least_served(client->groups, waits)->waiting.front().get();
}

Stream* FairQueue::victim_for(const Stream& waiter, Streams running) {
  const Place own = find(waiter);
  if (own.group->lanes > 0) return nullptr;
  const Group* largest = nullptr;
  const Client* owner = nullptr;
  for (const Client& client : clients_) {
    if (&client != &*own.client && client.lanes <= own.client->lanes + 1) continue;
    for (const Group& group : client.groups) {
      if (group.lanes <= (largest == nullptr ? 1 : largest->lanes)) continue;
      largest = &group;
      owner = &client;
    }
  }
  if (largest == nullptr) return nullptr;
  return std::find_if(running.rbegin(), running.rend(),
                      [&](const std::unique_ptr<Stream>& stream) {
                        return stream->request.group == largest->id && stream->request.client == owner->name;
                      })
      ->get();
}

uint64_t FairQueue::standing(const Stream& stream) const {
  const Client& client = *std::ranges::find(clients_, stream.request.client, &Client::name);
  if (stream.request.group == 0) return uint64_t{client.lanes} << 32 | 1;
  return uint64_t{client.lanes} << 32 |
         std::ranges::find_if(client.groups, [&](const Group& group) { return holds(group, stream); })->lanes;
}

std::unique_ptr<Stream> FairQueue::take(const Stream& stream) {
  const auto [client, group] = find(stream);
  std::unique_ptr<Stream> taken = std::move(group->waiting.front());
  group->waiting.pop_front();
  ++client->lanes;
  ++group->lanes;
  --size_;
  return taken;
}

void FairQueue::put_back(std::unique_ptr<Stream>&& evicted) {
  const auto [client, group] = find(*evicted);
  group->waiting.push_front(std::move(evicted));
  --client->lanes;
  --group->lanes;
  ++size_;
}

void FairQueue::finish(const Stream& stream) {
  const auto [client, group] = find(stream);
  --client->lanes;
  --group->lanes;
  client->groups.splice(client->groups.end(), client->groups, group);
  clients_.splice(clients_.end(), clients_, client);
  drop_unused();
}

void FairQueue::move_out(std::vector<std::unique_ptr<Stream>>& out, const std::function<bool(const Stream&)>& leaves) {
  for (Client& client : clients_) {
    for (Group& group : client.groups) {
      for (std::unique_ptr<Stream>& stream : group.waiting) {
        if (leaves(*stream)) out.push_back(std::move(stream));
      }
      size_ -= group.waiting.remove(nullptr);
    }
  }
  drop_unused();
}

FairQueue::Place FairQueue::find(const Stream& stream) {
  const auto client = std::ranges::find(clients_, stream.request.client, &Client::name);
  if (client == clients_.end()) return {client, {}};
  return {client, std::ranges::find_if(client->groups, [&](const Group& group) { return holds(group, stream); })};
}

bool FairQueue::holds(const Group& group, const Stream& stream) {
  return group.id == stream.request.group && group.only == if_alone(stream);
}

void FairQueue::drop_unused() {
  for (Client& client : clients_) {
    client.groups.remove_if([](const Group& group) { return group.lanes == 0 && group.waiting.empty(); });
  }
  clients_.remove_if([](const Client& client) { return client.groups.empty(); });
}

}  // namespace tf::core
