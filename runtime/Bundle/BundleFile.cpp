//===- BundleFile.cpp - The parts of a bundle, and its checksum -----------===//

#include "Bundle/BundleFile.h"

#include "Bundle_generated.h"

#include <xxhash.h>

#include <filesystem>
#include <random>
#include <sys/stat.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace heddle::runtime {
namespace {

using bundle::Format;
using bundle::Header;
using File = std::unique_ptr<FILE, int (*)(FILE *)>;

/// The checksum covers all but so many bytes.
constexpr size_t uncheckedBytes = 24;

[[noreturn]] void failSystem(const char *action) {
  fail(HeddleBadFile, "cannot ", action, ": ",
       std::generic_category().message(errno));
}

/// `start` is the beginning of a bundle of `size` bytes.
Header readHeader(BundleFile::Bytes start, uint64_t size) {
  Header header;
  std::copy_n(start.begin(), std::min(start.size(), sizeof header),
              reinterpret_cast<uint8_t *>(&header));
  if (header.magic() != uint64_t(Format::Magic))
    fail(HeddleBadFile, "it is not a Heddle bundle");
  if (size >= 16 && header.version() != uint64_t(Format::Version) &&
      header.version() != uint64_t(Format::PlacedVersion))
    fail(HeddleBadFile, "the bundle has version ", header.version(),
         ", and this runtime reads version ", uint64_t(Format::Version), " or ",
         uint64_t(Format::PlacedVersion));
  auto stated = __uint128_t(sizeof header) + header.plan_bytes() +
                header.notes_bytes() + header.data_bytes();
  if (stated != size)
    failDamaged("it has ", size, " bytes, which is ",
                size < stated ? "fewer" : "more", " than its header says");
  return header;
}

/// A file under a temporary name, which is removed unless it is committed.
class Draft {
public:
  explicit Draft(const char *path) {
    std::error_code error;
    target = fs::weakly_canonical(path, error);
    if (error)
      target = path;
    std::random_device random;
    temporary = target.parent_path() / (".heddle-" + std::to_string(random()) +
                                        std::to_string(random()) + ".tmp");
    file.reset(std::fopen(temporary.c_str(), "wbxe"));
    if (!file)
      failSystem("create it");
  }
  ~Draft() { std::remove(temporary.c_str()); }
  Draft(const Draft &) = delete;
  Draft &operator=(const Draft &) = delete;

  void write(const void *bytes, size_t size) {
    if (size && std::fwrite(bytes, size, 1, file.get()) != 1)
      failSystem("write it");
  }

  void commit(const Header &header) {
    if (std::fseek(file.get(), 0, SEEK_SET))
      failSystem("write it");
    write(&header, sizeof header);
    if (std::fflush(file.get()) || fsync(fileno(file.get())) ||
        std::rename(temporary.c_str(), target.c_str()))
      failSystem("write it");
  }

private:
  fs::path target, temporary;
  File file = {nullptr, std::fclose};
};

} // namespace

BundleFile::BundleFile(Bytes source)
    : memory(allocateOnHost(source.size())), size(source.size()) {
  std::ranges::copy(source, memory.get());
  split();
}

BundleFile::BundleFile(const char *path) {
  // Opening a pipe would wait for a writer.
  struct stat status = {};
  if (stat(path, &status))
    failSystem("open it");
  if (!S_ISREG(status.st_mode))
    fail(HeddleBadFile, "it is not a regular file");
  File file(std::fopen(path, "rbe"), std::fclose);
  if (!file || fstat(fileno(file.get()), &status))
    failSystem("open it");
  auto read = [&](uint8_t *to, size_t count) {
    if (count && std::fread(to, count, 1, file.get()) != 1)
      fail(HeddleBadFile, "cannot read all of it");
  };

  uint8_t start[sizeof(Header)];
  size_t count = std::min<size_t>(sizeof start, status.st_size);
  read(start, count);
  readHeader({start, count}, status.st_size);
  size = status.st_size;
  memory = allocateOnHost(size);
  read(std::copy_n(start, count, memory.get()), size - count);
  split();
}

void BundleFile::split() {
  Header header = readHeader(all(), size);
  if (header.checksum() !=
      XXH3_64bits(memory.get() + uncheckedBytes, size - uncheckedBytes))
    failDamaged("its checksum does not match");
  if (header.holds_constants() > 1)
    failDamaged("its header is invalid");
  plan = all().subspan(sizeof header, header.plan_bytes());
  Bytes text = all().subspan(sizeof header + plan.size(), header.notes_bytes());
  notes.assign(text.begin(), text.end());
  dataStart = size - header.data_bytes();
  holdsConstants = header.holds_constants();
  isPlaced = header.version() == uint64_t(Format::PlacedVersion);
}

void writeBundle(const char *path, const BundleFile &source,
                 std::string_view notes,
                 std::span<const BundleFile::Bytes> constants,
                 HeddleDevice &device, HeddleStream stream) {
  BundleFile::Bytes plan = source.plan;
  Format version = source.isPlaced ? Format::PlacedVersion : Format::Version;
  uint64_t dataStart = sizeof(Header) + plan.size() + notes.size();
  uint64_t end = dataStart;
  for (BundleFile::Bytes constant : constants)
    end = alignUp(end) + constant.size();
  auto makeHeader = [&](uint64_t checksum) {
    return Header(uint64_t(Format::Magic), uint64_t(version), checksum,
                  plan.size(), notes.size(), end - dataStart, 1);
  };

  std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t *)> sum(
      XXH3_createState(), XXH3_freeState);
  if (!sum)
    throw std::bad_alloc();
  XXH3_64bits_reset(sum.get());
  Draft draft(path);
  uint64_t written = uncheckedBytes;
  auto append = [&](const void *bytes, size_t size) {
    draft.write(bytes, size);
    XXH3_64bits_update(sum.get(), bytes, size);
    written += size;
  };

  Header blank = makeHeader(0);
  draft.write(&blank, uncheckedBytes);
  append(reinterpret_cast<const char *>(&blank) + uncheckedBytes,
         sizeof blank - uncheckedBytes);
  append(plan.data(), plan.size());
  append(notes.data(), notes.size());
  constexpr char zeros[HeddleDevice::alignment] = {};
  std::vector<uint8_t> chunk(std::min<size_t>(end - dataStart, 8 << 20));
  for (BundleFile::Bytes rest : constants) {
    append(zeros, alignUp(written) - written);
    while (size_t size = std::min(rest.size(), chunk.size())) {
      device.copy(chunk.data(), rest.data(), size, stream);
      append(chunk.data(), size);
      rest = rest.subspan(size);
    }
  }
  draft.commit(makeHeader(XXH3_64bits_digest(sum.get())));
}

} // namespace heddle::runtime
