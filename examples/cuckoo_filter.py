"""Adds, finds and removes many keys at once in a cuckoo filter, with atomics and no locks.

A key leaves a 16-bit fingerprint in one of two buckets, each of which follows from the other and
the fingerprint. So a fingerprint can be moved to make room, though its key is gone.
"""

import numpy as np

import heddle as hd

BLOCK, SLOTS, MOVES = 128, 4, 200


def mix(x):
    """The finalizer of SplitMix64."""
    x = x.to(hd.uint64)
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9
    x = (x ^ x >> 27) * 0x94D049BB133111EB
    return x ^ x >> 31


def other(table, bucket, mark):
    return bucket ^ (mix(mark) & len(table) - 1).to(hd.int64)


def locate(table, keys, first):
    """The bucket and fingerprint of each key of a block, and whether there is such a key."""
    hashed = mix(keys.load(first, BLOCK))
    mark = ((hashed >> 48) % 0xFFFF + 1).to(hd.uint16)  # 0 is an empty slot
    return (hashed & len(table) - 1).to(hd.int64), mark, first + hd.arange(BLOCK) < len(keys)


def entry(table, bucket, mark):
    """How the stash records a fingerprint, from either of its buckets."""
    return hd.minimum(bucket, other(table, bucket, mark)) << 16 | mark


def replace(table, bucket, old, new, waiting):
    """Changes one `old` in each bucket to `new`, and returns who is still waiting."""
    for slot in hd.unroll(SLOTS):
        waiting &= table.atomic_cas((bucket, slot), old, new, mask=waiting) != old
    return waiting


@hd.kernel
def insert(table, keys, homeless):
    first = hd.block_id(0) * BLOCK
    bucket, mark, waiting = locate(table, keys, first)
    waiting = replace(table, bucket, 0, mark, waiting)
    for move in range(MOVES):
        if not waiting.any():
            break
        bucket = other(table, bucket, mark)
        waiting = replace(table, bucket, 0, mark, waiting)
        slot = (hd.random(move, first + hd.arange(BLOCK)) * SLOTS).to(hd.int32)
        mark = table.atomic_exchange((bucket, slot), mark, mask=waiting)
    homeless.store(first, hd.where(waiting, entry(table, bucket, mark), 0))


@hd.kernel
def find(table, stash, keys, found):
    first = hd.block_id(0) * BLOCK
    bucket, mark, _ = locate(table, keys, first)
    both = hd.stack([bucket, other(table, bucket, mark)], 1)
    hit = (table.gather((both[:, :, None], hd.arange(SLOTS))) == mark[:, None, None]).any((1, 2))
    for i in range(len(stash)):
        hit |= stash[i].load() == entry(table, bucket, mark)
    found.store(first, hit)


@hd.kernel
def erase(table, stash, keys):
    bucket, mark, waiting = locate(table, keys, hd.block_id(0) * BLOCK)
    waiting = replace(table, bucket, mark, 0, waiting)
    waiting = replace(table, other(table, bucket, mark), mark, 0, waiting)
    mine = entry(table, bucket, mark)
    for i in range(len(stash)):
        waiting &= stash.atomic_cas(hd.full(BLOCK, i, hd.int64), mine, 0, mask=waiting) != mine


class CuckooFilter:
    """A multiset of integers that never misses a member, but may claim a stranger."""

    def __init__(self, capacity):
        self.table = np.zeros((hd.next_power_of_2(hd.cdiv(capacity, SLOTS)), SLOTS), np.uint16)
        # What found no room. It is searched from end to end, so an overfull filter is slow.
        self.stash = np.zeros(0, np.int64)

    def add(self, keys):
        homeless = np.empty(len(keys), np.int64)
        insert[hd.cdiv(len(keys), BLOCK)](self.table, keys, homeless)
        self.stash = np.concatenate([self.stash, homeless[homeless != 0]])

    def contains(self, keys):
        found = np.empty(len(keys), bool)
        find[hd.cdiv(len(keys), BLOCK)](self.table, self.stash, keys, found)
        return found

    def remove(self, keys):
        """The keys must be members: a stranger could take a member's fingerprint."""
        erase[hd.cdiv(len(keys), BLOCK)](self.table, self.stash, keys)
        self.stash = self.stash[self.stash != 0]


def main():
    keys, strangers = np.arange(15_000), np.arange(15_000, 215_000)
    members = CuckooFilter(len(keys))
    members.add(keys)
    load = np.mean(members.table != 0)
    print(f"{len(keys):,} keys fill {load:.0%} of the slots, and {len(members.stash)} found none")
    print(f"members found: {members.contains(keys).sum():,}")
    claimed, expected = members.contains(strangers).sum(), len(strangers) * 2 * SLOTS * load / 2**16
    print(f"strangers claimed: {claimed} of {len(strangers):,}; theory says about {expected:.0f}")
    members.remove(keys[:5000])
    print(f"members found after 5,000 are removed: {members.contains(keys).sum():,}")


if __name__ == "__main__":
    main()
