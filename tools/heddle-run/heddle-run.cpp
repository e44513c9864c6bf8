//===- heddle-run.cpp - Describes a bundle, or runs it on files -----------===//

#include "Ranks.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <getopt.h>
#include <iostream>
#include <span>

using namespace heddle::tool;

namespace {

constexpr const char *usage =
    R"(usage: heddle-run [OPTIONS] BUNDLE [ARGUMENT...]

Runs a saved graph. Each argument is a .npy file, a number, true or false.
One with a mesh runs under `mpirun -n RANKS`, and its files hold whole values.

  --describe     list its arguments and results, and run nothing
  --output DIR   write result0.npy ..., and argumentN.npy for each updated
                 argument, to DIR (default: the current folder)
  --trace FILE   write each step's time as JSON that Perfetto opens
  --gpu N        run code for a GPU on the one numbered N (default: 0, or
                 under mpirun the rank's number on its machine)
)";

struct Options {
  bool describes = false;
  std::filesystem::path output = ".";
  std::string trace;
  std::optional<int> gpu;
};

/// Names come from the bundle, and must not steer the terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7f; },
      '?');
  return text;
}

template <typename Number>
Number parse(std::string_view text, const char *kind) {
  Number number = {};
  auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (end != text.end() || error != std::errc())
    throw Error(std::string("it is not ") + kind);
  return number;
}

std::string describe(const HeddleValueInfo &value,
                     std::span<const int64_t> shape) {
  static const char *const kinds[] = {nullptr, "int", "float", "bool"};
  std::string text = printable(value.name) + ": ";
  if (value.kind != HeddleArgumentTensor)
    return text + kinds[value.kind];
  text += printable(value.dtype) + "[";
  for (size_t dim = 0; dim < shape.size(); ++dim)
    text += (dim ? ", " : "") +
            (shape[dim] == HEDDLE_VARIES ? "?" : std::to_string(shape[dim]));
  return text + "]" + (value.updated ? ", updated" : "");
}

std::string describe(const HeddleValueInfo &value,
                     const HeddleValuePlace &place, const HeddleAxis *axes) {
  std::string text = describe(value, std::span(place.whole, place.rank));
  for (const HeddlePart &part : std::span(place.parts, place.partCount))
    for (uint32_t axis : std::span(part.axes, part.axisCount))
      text += ", dimension " + std::to_string(part.dim) + " split by " +
              axes[axis].name;
  if (place.stageAxis >= 0)
    text += std::string(", at ") + axes[place.stageAxis].name + "=" +
            std::to_string(place.stage);
  if (*place.memory)
    text += std::string(", in ") + place.memory;
  return printable(text);
}

void describe(const HeddleBundleInfo &info, const HeddleBundlePlaces &places) {
  std::cout << printable(info.name) << " for " << printable(info.target) << ": "
            << info.stepCount << " steps, " << info.kernelCount << " kernels, "
            << info.constantBytes << " bytes of constants\n";
  if (places.axisCount)
    std::cout << "  mesh " << printable(describeMesh(places)) << "\n";
  for (size_t i = 0; i < info.argumentCount; ++i)
    std::cout << "  argument "
              << describe(info.arguments[i], places.arguments[i], places.axes)
              << "\n";
  for (size_t i = 0; i < info.resultCount; ++i)
    std::cout << "  result "
              << describe(info.results[i], places.results[i], places.axes)
              << "\n";
}

/// Tiles are shown flat, and formats are ignored.
void show(void *, const HeddleMessage *message) {
  if (message->kind == HeddleMessageDropped) {
    std::cerr << "warning: more was printed than the log holds\n";
    return;
  }
  std::ostream &out =
      message->kind == HeddleMessageAssert ? std::cerr : std::cout;
  if (message->kind == HeddleMessageAssert)
    out << printable(message->file) << ":" << message->line
        << ": assertion failed: ";
  for (size_t i = 0; i < message->valueCount; ++i) {
    const HeddleMessageValue &value = message->values[i];
    size_t count = 1;
    for (uint32_t extent : std::span(value.shape, value.rank))
      count *= extent;
    out << printable(message->pieces[i]) << (value.rank ? "[" : "");
    for (size_t at = 0; at < count; ++at) {
      out << (at ? " " : "");
      if (value.isFloat)
        out << std::bit_cast<double>(value.elements[at]);
      else
        out << int64_t(value.elements[at]);
    }
    out << (value.rank ? "]" : "");
  }
  out << printable(message->pieces[message->valueCount]) << "\n";
}

/// A tensor's memory is added to `arrays`.
HeddleArgument readArgument(const std::string &text,
                            const HeddleValueInfo &wanted,
                            const HeddleValuePlace &place, const Ranks &ranks,
                            std::vector<Array> &arrays) try {
  HeddleArgument argument = {};
  switch (argument.kind = wanted.kind) {
  case HeddleArgumentTensor:
    argument.tensor =
        arrays.emplace_back(ranks.read(text, wanted, place)).tensor;
    break;
  case HeddleArgumentInt:
    argument.integer = parse<int64_t>(text, "an int");
    break;
  case HeddleArgumentFloat:
    argument.real = parse<double>(text, "a float");
    break;
  case HeddleArgumentBool:
    if (text != "true" && text != "false")
      throw Error("it is not true or false");
    argument.boolean = text == "true";
    break;
  }
  return argument;
} catch (const Error &error) {
  throw Error(text + ", for argument '" + wanted.name + "': " + error.what());
}

HeddleDevice *findDevice(std::string_view target, std::optional<int> chosen,
                         int localRank) {
  HeddleDeviceKind kind = target.starts_with("sm_")   ? HeddleDeviceCuda
                          : target.starts_with("gfx") ? HeddleDeviceHip
                                                      : HeddleDeviceHost;
  HeddleDevice *device = nullptr;
  int count = 1;
  while (!chosen && kind != HeddleDeviceHost && count <= localRank &&
         !heddleDeviceGet(kind, count, &device))
    ++count;
  int gpu = chosen.value_or(localRank % count);
  if (heddleDeviceGet(kind, kind == HeddleDeviceHost ? 0 : gpu, &device))
    throw Error("cannot run on " + std::string(target) + ": " +
                heddleLastError());
  return device;
}

void execute(const Ranks &ranks, const HeddleRun &run, const Options &options) {
  const HeddleBundle *bundle = ranks.bundle();
  HeddlePlan *plan = nullptr;
  check(heddlePlanLoad(findDevice(heddleBundleDescribe(bundle)->target,
                                  options.gpu, ranks.localRank),
                       bundle, &plan));
  Owner<HeddlePlan> owner(plan, heddlePlanDestroy);
  if (options.trace.empty())
    return check(heddlePlanRun(plan, &run));
  char *json = nullptr;
  check(heddlePlanTrace(plan, &run, &json));
  Owner<void> text(json, std::free);
  if (ranks.rank == 0 && !(std::ofstream(options.trace) << json << std::flush))
    throw Error("cannot write " + options.trace);
}

void runOnFiles(const Ranks &ranks, std::span<char *> texts,
                const Options &options) {
  const HeddleBundle *bundle = ranks.bundle();
  const HeddleBundleInfo &info = *heddleBundleDescribe(bundle);
  const HeddleBundlePlaces &places = *heddleBundleDescribePlaces(bundle);
  if (texts.size() != info.argumentCount)
    throw Error(std::string(info.name) + " takes " +
                std::to_string(info.argumentCount) + " arguments, not " +
                std::to_string(texts.size()) + "; --describe lists them");
  std::vector<Array> inputs, outputs;
  std::vector<HeddleArgument> arguments(texts.size());
  for (size_t i = 0; i < texts.size(); ++i)
    arguments[i] = readArgument(texts[i], info.arguments[i],
                                places.arguments[i], ranks, inputs);
  std::vector<HeddleTensor> results(info.resultCount);
  HeddleRun run = {};
  check(heddleBundleMeasure(bundle, arguments.data(), arguments.size(),
                            results.data(), &run.arenaBytes));
  for (HeddleTensor &result : results)
    result = outputs.emplace_back(result).tensor;

  if (ranks.rank == 0)
    std::filesystem::create_directories(options.output);
  run.arguments = arguments.data();
  run.argumentCount = arguments.size();
  run.results = results.data();
  run.resultCount = results.size();
  run.onHost = true;
  run.listener.receive = show;
  execute(ranks, run, options);

  auto write = [&](Array &shard, const HeddleValueInfo &value,
                   const HeddleValuePlace &place, const char *role,
                   size_t index) {
    std::optional<Array> whole = ranks.gather(std::move(shard), place);
    if (!whole)
      return;
    std::string path = options.output / (role + std::to_string(index) + ".npy");
    whole->write(path, value.dtype);
    std::cout << describe(value,
                          std::span(whole->tensor.shape, whole->tensor.rank))
              << " -> " << path << "\n";
  };
  for (size_t i = 0, next = 0; i < arguments.size(); ++i) {
    if (info.arguments[i].updated)
      write(inputs[next], info.arguments[i], places.arguments[i], "argument",
            i);
    next += arguments[i].kind == HeddleArgumentTensor;
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    write(outputs[i], info.results[i], places.results[i], "result", i);
}

/// In one piece, as other ranks write to the same terminal.
int report(const std::exception &error) {
  std::cerr << "error: " + printable(error.what()) + "\n";
  return 1;
}

} // namespace

int main(int argc, char **argv) try {
  constexpr option known[] = {{"describe", no_argument, nullptr, 'd'},
                              {"output", required_argument, nullptr, 'o'},
                              {"trace", required_argument, nullptr, 't'},
                              {"gpu", required_argument, nullptr, 'g'},
                              {"help", no_argument, nullptr, 'h'},
                              {}};
  Options options;
  // Options end at the bundle, so that an argument may be a negative number.
  for (int code; (code = getopt_long(argc, argv, "+h", known, nullptr)) >= 0;) {
    if (code == 'd') {
      options.describes = true;
    } else if (code == 'o') {
      options.output = optarg;
    } else if (code == 't') {
      options.trace = optarg;
    } else if (code == 'g') {
      options.gpu = parse<int>(optarg, "a number that follows --gpu");
    } else {
      (code == 'h' ? std::cout : std::cerr) << usage;
      return code == 'h' ? 0 : 2;
    }
  }
  if (optind == argc) {
    std::cerr << usage;
    return 2;
  }

  HeddleBundle *bundle = nullptr;
  check(heddleBundleOpen(argv[optind], &bundle));
  Owner<HeddleBundle> owner(bundle, heddleBundleDestroy);
  if (options.describes) {
    describe(*heddleBundleDescribe(bundle),
             *heddleBundleDescribePlaces(bundle));
    return 0;
  }
  Ranks ranks(bundle);
  try {
    runOnFiles(ranks, {argv + optind + 1, argv + argc}, options);
  } catch (const std::exception &error) {
    ranks.abort(error.what());
    return report(error);
  }
  return 0;
} catch (const std::exception &error) {
  return report(error);
}
