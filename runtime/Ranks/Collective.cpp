//===- Collective.cpp - One rank's share of a collective ------------------===//
//
// The transport moves the bytes, and each sum is formed here, in the order of
// the ranks. MPI and Gloo choose their order by a message's size, so with their
// sums a result would depend on the launcher, and on what shares its bucket.
// MPI also has no sum of 16-bit floats.
//
//===----------------------------------------------------------------------===//

#include "Ranks/Collective.h"

#include <algorithm>
#include <utility>

namespace heddle::runtime {
namespace {

void copy(Bytes from, Bytes to) {
  if (from.data() != to.data())
    std::ranges::copy(from, to.begin());
}

/// One round of messages. The small ones for a rank travel as one.
class Round {
public:
  Round(const Collective &collective, World &world, World::Link &link)
      : collective(collective), world(world), link(link),
        queues(2 * collective.group.size()) {}

  void send(size_t member, Bytes bytes) { add(member, true, bytes); }
  void receive(size_t member, Bytes bytes) { add(member, false, bytes); }

  /// Sends each rank `sent(member)`, and has its answer in `received(member)`.
  template <typename Sent, typename Received>
  void trade(Sent sent, Received received) {
    for (size_t member = 0; member < collective.group.size(); ++member)
      if (int(member) == collective.own) {
        copy(sent(member), received(member));
      } else {
        send(member, sent(member));
        receive(member, received(member));
      }
  }

  void run() {
    size_t packedBytes = 0;
    for (const Queue &queue : queues)
      packedBytes += queue.smallBytes;
    link.packed.resize(std::max(link.packed.size(), packedBytes));

    // Receives come first. Each rank starts with its next, so none is swamped.
    Bytes room = link.packed;
    std::vector<HeddlePacket> packets;
    size_t count = collective.group.size();
    for (bool isSent : {false, true})
      for (size_t at = 0; at < count; ++at) {
        size_t member = (collective.own + (isSent ? at : count - at)) % count;
        Queue &queue = queues[2 * member + isSent];
        queue.pack(room, isSent);
        for (Bytes bytes : queue.large)
          packets.push_back(
              {bytes.data(), bytes.size(), collective.group[member], isSent});
      }
    if (!packets.empty())
      world.exchange(collective.channel, packets, collective.name);
    for (size_t member = 0; member < count; ++member)
      queues[2 * member].unpack();
  }

private:
  /// Copying so many bytes takes about as long as sending one more message.
  static constexpr size_t smallLimit = 64 << 10;

  struct Queue {
    /// Makes the small ones one more large one, at the front of `room`.
    void pack(Bytes &room, bool isSent) {
      if (small.size() == 1)
        large.push_back(std::exchange(small, {}).front());
      if (small.empty())
        return;
      uint8_t *next = large.emplace_back(room.first(smallBytes)).data();
      room = room.subspan(smallBytes);
      if (isSent)
        for (Bytes bytes : small)
          next = std::ranges::copy(bytes, next).out;
    }

    void unpack() const {
      size_t offset = 0;
      for (Bytes bytes : small) {
        copy(large.back().subspan(offset, bytes.size()), bytes);
        offset += bytes.size();
      }
    }

    std::vector<Bytes> large, small;
    size_t smallBytes = 0;
  };

  void add(size_t member, bool isSent, Bytes bytes) {
    Queue &queue = queues[2 * member + isSent];
    if (bytes.size() >= smallLimit) {
      queue.large.push_back(bytes);
    } else if (!bytes.empty()) {
      queue.small.push_back(bytes);
      queue.smallBytes += bytes.size();
    }
  }

  const Collective &collective;
  World &world;
  World::Link &link;
  /// For each member, what is received from it and what is sent to it.
  std::vector<Queue> queues;
};

class Performer {
public:
  Performer(const Collective &collective, World &world, World::Link &link,
            std::span<const Cargo> cargo)
      : collective(collective), world(world), link(link), cargo(cargo),
        ranks(collective.group.size()), own(collective.own) {}

  void allReduce() const {
    size_t total = 0;
    for (const Cargo &each : cargo)
      total += each.input.size();
    if (total * (ranks - 1) <= oneRoundLimit)
      return reduce([&](size_t i, size_t) { return cargo[i].input; },
                    [&](size_t i) { return cargo[i].output; });

    auto slice = [&](size_t i, Bytes all, size_t member) {
      size_t width = collective.types[i]->bytes, count = all.size() / width;
      auto border = [&](size_t at) {
        return (count / ranks * at + std::min(at, count % ranks)) * width;
      };
      return all.subspan(border(member), border(member + 1) - border(member));
    };
    reduce([&](size_t i, size_t to) { return slice(i, cargo[i].input, to); },
           [&](size_t i) { return slice(i, cargo[i].output, own); });
    Round round = makeRound();
    for (size_t i = 0; i < cargo.size(); ++i)
      round.trade([&](size_t) { return slice(i, cargo[i].output, own); },
                  [&](size_t from) { return slice(i, cargo[i].output, from); });
    round.run();
  }

  void reduceScatter() const {
    reduce(
        [&](size_t i, size_t to) { return rowOf(cargo[i].input, to, ranks); },
        [&](size_t i) { return cargo[i].output; });
  }

  /// An all-gather, or with `scatters` an all-to-all.
  void gather(bool scatters) const {
    Round round = makeRound();
    for (const Cargo &each : cargo)
      round.trade(
          [&](size_t to) {
            return scatters ? rowOf(each.input, to, ranks) : each.input;
          },
          [&](size_t from) { return rowOf(each.output, from, ranks); });
    round.run();
  }

  void pass() const {
    Round round = makeRound();
    for (auto [input, output] : cargo) {
      if (collective.to == collective.own) {
        copy(input, output);
        continue;
      }
      if (collective.to >= 0)
        round.send(collective.to, input);
      if (collective.from >= 0)
        round.receive(collective.from, output);
      else
        std::ranges::fill(output, 0);
    }
    round.run();
  }

private:
  /// Up to so many bytes, sending all to all is quicker than a second round.
  static constexpr size_t oneRoundLimit = 512 << 10;

  Round makeRound() const { return {collective, world, link}; }

  /// Sets `sum(i)` to the sum of what all ranks have as `term(i, own)`.
  template <typename Term, typename Sum>
  void reduce(Term term, Sum sum) const {
    size_t total = 0;
    for (size_t i = 0; i < cargo.size(); ++i)
      total += sum(i).size() * (ranks - 1);
    link.received.resize(std::max(link.received.size(), total));

    Round round = makeRound();
    Bytes room = link.received;
    std::vector<const uint8_t *> terms;
    for (size_t i = 0; i < cargo.size(); ++i)
      round.trade([&](size_t to) { return term(i, to); },
                  [&](size_t from) {
                    Bytes bytes = term(i, own);
                    if (from != own) {
                      bytes = room.first(bytes.size());
                      room = room.subspan(bytes.size());
                    }
                    terms.push_back(bytes.data());
                    return bytes;
                  });
    round.run();
    for (size_t i = 0; i < cargo.size(); ++i) {
      const Summable &type = *collective.types[i];
      type.add(std::span(terms).subspan(i * ranks, ranks), sum(i).data(),
               sum(i).size() / type.bytes);
    }
  }

  const Collective &collective;
  World &world;
  World::Link &link;
  std::span<const Cargo> cargo;
  const size_t ranks, own;
};

} // namespace

Collective::Collective(const bundle::CollectiveT &source, const Mesh &mesh,
                       std::string name)
    : kind(source.kind), group(mesh.group(source.axes)), name(std::move(name)) {
  auto indexOf = [](const std::vector<int> &all, int wanted) {
    auto found = std::ranges::find(all, wanted);
    return found == all.end() ? -1 : int(found - all.begin());
  };
  own = indexOf(group, mesh.rank());
  for (uint32_t axis : source.axes)
    channel |= 1 << axis;
  if (kind == Kind::Permute) {
    to = source.peers[own];
    from = indexOf(source.peers, own);
  } else if (isBetweenTwo()) {
    channel = 1 << Mesh::maxAxes;
    group = {mesh.rank(), group[source.peers.front()]};
    own = kind == Kind::Receive;
    (own ? from : to) = 1 - own;
    std::swap(group[0], group[own]);
  } else if (kind == Kind::AllReduce || kind == Kind::ReduceScatter) {
    for (const auto &input : source.inputs)
      types.push_back(Summable::find(input->dtype));
  }
}

World::Link &Collective::findLink(World &world) const {
  return isBetweenTwo() ? world.link(channel, group[0], group[1])
                        : world.link(channel, -1, -1);
}

void Collective::perform(World &world, World::Link &link,
                         std::span<const Cargo> cargo) const {
  Performer performer(*this, world, link, cargo);
  switch (kind) {
  case Kind::AllReduce:
    return performer.allReduce();
  case Kind::ReduceScatter:
    return performer.reduceScatter();
  case Kind::AllGather:
  case Kind::AllToAll:
    return performer.gather(kind == Kind::AllToAll);
  case Kind::Permute:
  case Kind::Send:
  case Kind::Receive:
    return performer.pass();
  }
}

} // namespace heddle::runtime
