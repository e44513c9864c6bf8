//===- Bundle.h - A verified bundle, and its constants --------------------===//

#ifndef HEDDLE_RUNTIME_BUNDLE_BUNDLE_H
#define HEDDLE_RUNTIME_BUNDLE_BUNDLE_H

#include "Bundle/Stages.h"
#include "Ranks/World.h"

/// As one rank sees it.
struct HeddleBundle {
  using File = heddle::runtime::BundleFile;
  using World = heddle::runtime::World;

  explicit HeddleBundle(std::shared_ptr<const File> file, int rank = 0,
                        std::shared_ptr<World> world = nullptr);
  HeddleBundle(const HeddleBundle &) = delete;
  HeddleBundle &operator=(const HeddleBundle &) = delete;

  /// As heddleBundleSave.
  void save(const char *path, std::string_view notes,
            std::span<const HeddleTensor> tensors, HeddleDevice &device,
            HeddleStream stream) const;

  /// This rank's part of an argument's value.
  struct Constant {
    size_t argument;
    File::Bytes bytes;
    /// Keeps them, which start on 16 bytes.
    std::shared_ptr<const void> owner;
  };
  /// Those that it holds, and that are not absent.
  std::vector<Constant> cutConstants() const;

  const std::shared_ptr<const File> file;
  const std::shared_ptr<const heddle::runtime::Stages> stages;
  const std::shared_ptr<const heddle::runtime::Binder> binder;
  /// Null if it has several ranks, and has not joined them.
  const std::shared_ptr<World> world;
  HeddleBundleInfo info = {};
  HeddleBundlePlaces places = {};

private:
  /// Nothing unless a bundle can hold this argument.
  std::optional<size_t> measureConstant(size_t argument) const;
  void findConstants();
  void describe();
  HeddleValuePlace describePlace(size_t buffer,
                                 std::vector<HeddlePart> &parts) const;

  /// The whole values that it holds, by their arguments.
  std::vector<std::pair<size_t, File::Bytes>> constants;
  std::vector<HeddleValueInfo> values;
  std::vector<HeddleAxis> axes;
  std::vector<HeddleValuePlace> valuePlaces;
  std::deque<std::vector<HeddlePart>> parts;
};

#endif // HEDDLE_RUNTIME_BUNDLE_BUNDLE_H
