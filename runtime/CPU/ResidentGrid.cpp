//===- ResidentGrid.cpp - Runs all blocks of a `cpu` grid at once ---------===//

#include "CPU/ResidentGrid.h"

#include "Memories/HostMemory.h"

#include <barrier>
#include <future>
#include <thread>

namespace heddle::runtime {

void runResident(size_t blocks, size_t scratchBytes, Gate &gate,
                 const std::function<void(size_t, void *)> &runBlock) {
  std::barrier<> barrier{ptrdiff_t(blocks)};
  gate.barrier = &barrier;
  gate.wait = [](void *self) {
    static_cast<std::barrier<> *>(static_cast<Gate *>(self)->barrier)
        ->arrive_and_wait();
  };

  size_t pitch = alignUp(scratchBytes + 1);
  HostMemory scratch = allocateOnHost(blocks * pitch);
  auto run = [&](size_t block) {
    runBlock(block, scratch.get() + block * pitch);
    barrier.arrive_and_drop();
  };

  // No block starts until all have a thread. They inherit this one's float
  // mode.
  std::promise<bool> start;
  std::shared_future<bool> started = start.get_future();
  std::vector<std::jthread> threads;
  try {
    while (threads.size() + 1 < blocks)
      threads.emplace_back([&run, started, block = threads.size() + 1] {
        if (started.get())
          run(block);
      });
  } catch (const std::exception &error) {
    start.set_value(false);
    fail(HeddleDeviceFailed, "cannot start a thread for each of ", blocks,
         " blocks, as hd.grid_sync() needs: ", error.what());
  }
  start.set_value(true);
  run(0);
}

} // namespace heddle::runtime
