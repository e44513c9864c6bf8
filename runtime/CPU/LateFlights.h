//===- LateFlights.h - Collectives and transfers under `sim:` -------------===//

#ifndef HEDDLE_RUNTIME_CPU_LATEFLIGHTS_H
#define HEDDLE_RUNTIME_CPU_LATEFLIGHTS_H

#include "Bundle/Flights.h"

namespace heddle::runtime {

/// Outputs are NaN from a flight's start, and land at its wait. A transfer
/// reads its inputs only then. A collective cannot, as other ranks may need
/// them sooner. So it works on copies, and fails if the originals have changed.
class LateFlights final : public Flights {
public:
  using Flights::Flights;

private:
  void start(size_t step, std::vector<Cargo> cargo) final;
  void wait(size_t step) final;

  struct Copies {
    std::vector<uint8_t> input, output;
  };
  std::map<size_t, std::vector<Copies>> copies;
};

} // namespace heddle::runtime

#endif // HEDDLE_RUNTIME_CPU_LATEFLIGHTS_H
