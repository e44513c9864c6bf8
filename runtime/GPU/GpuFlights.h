//===- GpuFlights.h - Collectives and transfers beside a GPU's launches ---===//

#ifndef HEDDLE_RUNTIME_GPU_GPUFLIGHTS_H
#define HEDDLE_RUNTIME_GPU_GPUFLIGHTS_H

#include "Bundle/Flights.h"
#include "GPU/Ferries.h"
#include "GPU/Nccl.h"

namespace heddle::runtime {

/// What a plan keeps for its flights. The GPU must be current.
struct Airfield {
  Airfield(Gpu &gpu, const PlanImage &plan, const std::shared_ptr<World> &world,
           const std::map<size_t, Collective> &collectives);

  struct Events {
    /// On stream 0 at the start; on a collective's stream before and after it.
    Handle ready, begun, done;
  };

  Gpu &gpu;
  /// Each is null unless the plan needs it.
  Nccl *nccl = nullptr;
  std::shared_ptr<Ferries> ferries;
  /// By their flights' steps.
  std::map<size_t, Events> events;
};

/// The wait for a collective holds up the stream. That for a transfer holds up
/// the thread, while the GPU goes on with what it has been given.
class GpuFlights final : public Flights {
public:
  GpuFlights(const Context &context, Airfield &field, HeddleStream stream);

  /// Waits for the collectives, so that a run does not return before it knows
  /// of their failure.
  void finish();

private:
  void start(size_t step, std::vector<Cargo> cargo) final;
  void wait(size_t step) final;
  void startAlone(const Collective &collective, std::span<const Cargo> cargo);
  void startTransfer(size_t step, std::vector<Cargo> cargo);

  Airfield &field;
  Gpu &gpu;
  HeddleStream stream;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_GPU_GPUFLIGHTS_H
