//===- Memory.cpp - Loads, stores and atomics -----------------------------===//

#include "Simulator/Formats.h"
#include "Simulator/Machine.h"

#include <algorithm>
#include <cmath>

using namespace heddle::sim;

/// With a constant size in each case, these copies need no call.
static void copy(void *to, const void *from, unsigned size) {
  switch (size) {
  case 2:
    std::memcpy(to, from, 2);
    break;
  case 4:
    std::memcpy(to, from, 4);
    break;
  case 8:
    std::memcpy(to, from, 8);
    break;
  case 16:
    std::memcpy(to, from, 16);
    break;
  default:
    std::memcpy(to, from, size);
  }
}

void Machine::refuseShared(const Step &step, unsigned lane, uint32_t address,
                           uint32_t size, uint32_t alignment) const {
  int64_t offset = int64_t(int32_t(address)) - sharedBase;
  if (address % alignment)
    step.fail(lane, text("misaligned access: byte ", offset,
                         " of shared memory is no multiple of ", alignment));
  step.fail(lane, text("out-of-bounds access: ", size, " bytes at byte ",
                       offset, " of shared memory, which has ", shared.size()));
}

const Tensor &Machine::globalOwner(const Step &step, unsigned lane,
                                   uint64_t address, uint64_t size,
                                   bool write) {
  if (step.warp.early & laneBit(lane))
    step.fail(lane, "global-memory race: the previous kernel may still run; "
                    "await_previous_kernel must come before");
  if (allReleased) [[unlikely]]
    allReleased = address == arguments.gate();
  const Tensor *&owner = grid.lastOwner[step.code.site()];
  if (!owner || (write && !owner->written) || !owner->contains(address, size))
    owner = arguments.find(address, size, write);
  if (!owner)
    step.fail(lane, arguments.explain(address, size));
  return *owner;
}

unsigned char *Machine::alignedGlobal(const Step &step, unsigned lane,
                                      unsigned size) const {
  uint64_t address = step.warp[lane].a;
  if (address & (size - 1))
    step.fail(lane,
              text("misaligned access: the address of ",
                   arguments.describe(address), " is no multiple of ", size));
  return std::bit_cast<unsigned char *>(address);
}

void Machine::countSectors(const Step &step, Lanes lanes) {
  uint64_t sectors[widestWarp], highest = 0;
  unsigned count = 0;
  for (unsigned lane : each(lanes)) {
    uint64_t sector = step.warp[lane].a / 32;
    if (sector > highest ||
        (sector < highest &&
         std::find(sectors, sectors + count, sector) == sectors + count))
      sectors[count++] = sector;
    highest = std::max(highest, sector);
  }
  counters[step.code.site()].sectors += count;
}

void Machine::accessShared(const Step &step, Lanes lanes, bool write) {
  unsigned size = step.code.mode(), warp = step.warp.index;
  Access access =
      ordering.stamp(warp, 0, step.code, write ? Access::Write : Access::Read);
  for (unsigned lane : each(lanes)) {
    Thread &thread = step.warp[lane];
    unsigned char *bytes = sharedBytes(step, lane, thread.a, size, size);
    access.setThread(step.warp.threadId(lane));
    Observer observer = ordering.observer(warp, lane);
    if (write) {
      sharedShadow.write(thread.a, size, access, observer,
                         {bytes, thread.data});
      copy(bytes, thread.data, size);
    } else {
      sharedShadow.read(thread.a, size, access, observer);
      copy(thread.data, bytes, size);
    }
  }
  countBankConflicts(step, lanes, size, write);
}

void Machine::accessGlobal(const Step &step, Lanes lanes, bool write) {
  unsigned size = step.code.mode() & ~mayCollide, warp = step.warp.index;
  Access access =
      ordering.stamp(warp, 0, step.code, write ? Access::Write : Access::Read);
  Shadow &shadow = globalShadow;
  bool isPolled = anyPolls();
  for (unsigned lane : each(lanes)) {
    Thread &thread = step.warp[lane];
    const Tensor &owner = globalOwner(step, lane, thread.a, size, write);
    unsigned char *bytes = alignedGlobal(step, lane, size);
    access.setThread(step.warp.threadId(lane));
    if (write) {
      shadow.write(
          thread.a, size, access, ordering.observer(warp, lane),
          {bytes, thread.data, owner.repeats || step.code.mode() & mayCollide});
      if (isPolled && std::memcmp(bytes, thread.data, size) != 0)
        noteProgress();
      copy(bytes, thread.data, size);
    } else {
      if (owner.changes)
        shadow.read(thread.a, size, access, ordering.observer(warp, lane));
      copy(thread.data, bytes, size);
    }
  }
  // A loop that moves through memory is working, whatever its atomics find.
  if (anyPolls())
    notePoll(step);
  countSectors(step, lanes);
}

static unsigned sizeOf(AtomicType type) {
  constexpr unsigned sizes[] = {1, 2, 4, 8, 2, 2, 4, 8};
  return sizes[unsigned(type)];
}

static double toDouble(AtomicType type, uint64_t bits) {
  switch (type) {
  case AtomicType::F16:
    return f16Format.decode(bits);
  case AtomicType::BF16:
    return bf16Format.decode(bits);
  case AtomicType::F32:
    return std::bit_cast<float>(uint32_t(bits));
  default:
    return std::bit_cast<double>(bits);
  }
}

static uint64_t addFloats(AtomicType type, double x, double y) {
  switch (type) {
  case AtomicType::F16:
    return f16Format.encode(x + y);
  case AtomicType::BF16:
    return bf16Format.encode(x + y);
  case AtomicType::F32:
    return std::bit_cast<uint32_t>(flush(flush(float(x)) + flush(float(y))));
  default:
    return std::bit_cast<uint64_t>(x + y);
  }
}

uint64_t heddle::sim::combine(AtomicKind kind, AtomicType type, uint64_t old,
                              uint64_t value, uint64_t expected) {
  if (kind == AtomicKind::Exchange)
    return value;
  if (kind == AtomicKind::Cas)
    return old == expected ? value : old;
  if (kind == AtomicKind::Merge)
    return (old & ~expected) | (value & expected);
  bool wantsLess = kind == AtomicKind::Min || kind == AtomicKind::UMin;
  if (type >= AtomicType::F16) {
    double x = toDouble(type, old), y = toDouble(type, value);
    if (kind == AtomicKind::Add)
      return addFloats(type, x, y);
    if (std::isnan(x) || std::isnan(y))
      return std::isnan(x) ? old : value;
    bool less = y < x || (y == x && std::signbit(y));
    return less == wantsLess ? value : old;
  }
  if (kind == AtomicKind::Add)
    return old + value;
  bool isSigned = kind == AtomicKind::Max || kind == AtomicKind::Min;
  uint64_t flip = uint64_t(isSigned) << (8 * sizeOf(type) - 1);
  return ((value ^ flip) < (old ^ flip)) == wantsLess ? value : old;
}

/// A poll that would find what the last one found waits instead, so waiting
/// blocks cost little and a deadlock shows at once.
bool Machine::waitsAtGate(const Step &step) {
  const Thread &thread = step.warp[firstLane(step.lanes)];
  if (!gateSeen || thread.a != arguments.gate() || thread.get<uint64_t>() ||
      *std::bit_cast<const uint64_t *>(thread.a) != *gateSeen)
    return false;
  gateSite = step.code.site();
  return true;
}

void Machine::useGate(unsigned thread, uint64_t before, uint64_t after) {
  gateSite.reset();
  if (before == after) {
    gateSeen = before;
    return ordering.pollGate(thread);
  }
  ordering.arriveAtGate(thread, arguments.gate(), after % grid.blocks == 0);
  allReleased = true;
}

void Machine::atomic(const Step &step) {
  unsigned warp = step.warp.index;
  bool changed = false;
  for (unsigned lane : each(step.lanes)) {
    Thread &thread = step.warp[lane];
    auto type = AtomicType(thread.b);
    unsigned size = sizeOf(type);
    globalOwner(step, lane, thread.a, size, true);
    unsigned char *bytes = alignedGlobal(step, lane, size);
    uint64_t old = 0, value = 0, expected = 0;
    copy(&old, bytes, size);
    copy(&value, thread.data, size);
    copy(&expected, thread.data + 8, size);
    value = combine(AtomicKind(step.code.mode()), type, old, value, expected);
    if (thread.a == arguments.gate()) {
      useGate(step.warp.threadId(lane), old, value);
    } else {
      globalShadow.read(thread.a, size,
                        ordering.stamp(warp, lane, step.code, Access::Atomic),
                        ordering.observer(warp, lane));
      ordering.atomic(step.warp.threadId(lane), thread.a);
    }
    changed |= std::memcmp(bytes, &value, size) != 0;
    copy(bytes, &value, size);
    copy(thread.data, &old, size);
  }
  countSectors(step, step.lanes);
  if (changed)
    return noteProgress();
  notePoll(step);
  step.warp.polite |= step.lanes;
  turnIsOver = polled = true;
}
