//===- GpuFlights.cpp - Collectives and transfers beside a GPU's launches -===//

#include "GPU/GpuFlights.h"

namespace heddle::runtime {

Airfield::Airfield(Gpu &gpu, const PlanImage &plan,
                   const std::shared_ptr<World> &world,
                   const std::map<size_t, Collective> &collectives)
    : gpu(gpu) {
  for (const auto &[step, collective] : collectives)
    if (collective.group.size() > 1) {
      nccl = &Nccl::get(gpu, world);
      nccl->check(collective);
      events[step] = {makeEvent(gpu, /*timed=*/false),
                      makeEvent(gpu, /*timed=*/true),
                      makeEvent(gpu, /*timed=*/true)};
    }
  for (size_t step = 0; step < plan->steps.size(); ++step)
    if (plan->steps[step]->action.AsTransfer()) {
      ferries = Ferries::get(gpu);
      events[step].ready = makeEvent(gpu, /*timed=*/false);
    }
}

GpuFlights::GpuFlights(const Context &context, Airfield &field,
                       HeddleStream stream)
    : Flights(context), field(field), gpu(field.gpu), stream(stream) {
  if (field.nccl)
    field.nccl->connect(context.collectives);
}

void GpuFlights::start(size_t step, std::vector<Cargo> cargo) {
  auto found = context.collectives.find(step);
  if (found == context.collectives.end())
    return startTransfer(step, std::move(cargo));
  const Collective &collective = found->second;
  if (collective.group.size() == 1)
    return startAlone(collective, cargo);

  const Airfield::Events &events = field.events.at(step);
  HeddleStream own = field.nccl->streamOf(collective);
  orderStreams(gpu, stream, own, events.ready.get());
  if (context.timeline)
    recordEvent(gpu, events.begun.get(), own);
  field.nccl->enqueue(collective, cargo);
  recordEvent(gpu, events.done.get(), own);
  pending[step] = field.nccl->lane.start([this, &collective, &events] {
    GpuScope scope(gpu);
    RelaxedCaptureScope relaxed(gpu);
    field.nccl->watch(collective, events.ready.get(), events.done.get());
  });
}

void GpuFlights::startAlone(const Collective &collective,
                            std::span<const Cargo> cargo) {
  bool isCleared =
      collective.kind == Collective::Kind::Permute && collective.from < 0;
  for (auto [input, output] : cargo)
    if (!output.empty() && input.data() != output.data())
      gpu.check(isCleared ? gpu.clear(output.data(), output.size(), stream)
                          : gpu.copy(output.data(), input.data(), output.size(),
                                     stream),
                "copy GPU memory");
}

void GpuFlights::startTransfer(size_t step, std::vector<Cargo> cargo) {
  const PlanImage &plan = context.plan;
  auto isOnGpu = [&](const PlanImage::Spans &spans) {
    return !spans.empty() &&
           plan.memoryOf(spans[0]->buffer) == PlanImage::deviceMemory;
  };
  auto [inputs, outputs] = plan.spansOf(step);
  bool isUpload = isOnGpu(outputs), onDisk = usesDisk(step);
  if (!isUpload && !isOnGpu(inputs))
    return Flights::start(step, std::move(cargo));

  Ferries &all = *field.ferries;
  Ferry &ferry = onDisk ? all.disk : isUpload ? all.up : all.down;
  Lane &lane = onDisk ? Disk::get().lane : isUpload ? all.upLane : all.downLane;
  Gpu::Event ready = field.events.at(step).ready.get();
  recordEvent(gpu, ready, stream);
  dispatch(step, lane, [=, this, &ferry, cargo = std::move(cargo)] {
    GpuScope scope(gpu);
    RelaxedCaptureScope relaxed(gpu);
    waitForEvent(gpu, ready, ferry.stream.get());
    waitForStream(gpu, ferry.stream.get());
    timed(step, [&] {
      for (auto [input, output] : cargo)
        if (isUpload)
          ferry.upload(input, output.data(), onDisk);
        else
          ferry.download(input.data(), output, onDisk);
    });
  });
}

void GpuFlights::wait(size_t step) {
  if (!context.collectives.contains(step))
    return Flights::wait(step);
  if (auto found = field.events.find(step); found != field.events.end())
    waitForEvent(gpu, found->second.done.get(), stream);
}

void GpuFlights::finish() {
  for (const auto &[step, collective] : context.collectives)
    Flights::wait(step);
}

} // namespace heddle::runtime
