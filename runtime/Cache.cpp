//===- Cache.cpp - The disk cache -----------------------------------------===//
//
// An entry is one file, named by the hash of its key. It holds a tag with the
// format's version, the hashes of the key and of the data, and the data. A
// crash may leave it cut short, which the second hash shows, so nothing is
// synced and nothing is locked.
//
//===----------------------------------------------------------------------===//

#include "Cache.h"

#include "Failure.h"

#include <xxhash.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <unistd.h>

namespace fs = std::filesystem;

namespace heddle::runtime {

static std::string hash(std::string_view bytes) {
  XXH128_hash_t value = XXH3_128bits(bytes.data(), bytes.size());
  return join(std::hex, std::setfill('0'), std::setw(16), value.high64,
              std::setw(16), value.low64);
}

static std::string header(const std::string &name, std::string_view data) {
  return "heddle-cache 1 " + name + " " + hash(data) + "\n";
}

std::string readCache(const char *directory, std::string_view key) {
  std::string name = hash(key);
  fs::path path = fs::path(directory) / name;
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  std::string_view entry = contents.view();
  std::string_view data = entry.substr(entry.find('\n') + 1);
  if (entry.substr(0, entry.size() - data.size()) != header(name, data))
    fail(HeddleCacheMiss, path.string(), " is missing or damaged");
  return std::string(data);
}

void writeCache(const char *directory, std::string_view key,
                std::string_view data) {
  std::string name = hash(key);
  fs::path path = fs::path(directory) / name;
  std::error_code error;
  fs::create_directories(directory, error);

  std::string temporary = path.string() + ".XXXXXX";
  int descriptor = mkstemp(temporary.data());
  if (descriptor < 0)
    fail(HeddleCacheMiss, "cannot write to ", directory, ": ",
         std::generic_category().message(errno));
  close(descriptor);

  std::ofstream file(temporary, std::ios::binary);
  file << header(name, data) << data;
  file.close();
  if (file)
    fs::rename(temporary, path, error);
  if (!file || error) {
    fs::remove(temporary, error);
    fail(HeddleCacheMiss, "cannot write ", path.string());
  }
}

} // namespace heddle::runtime
