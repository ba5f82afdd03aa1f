#pragma once

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

// Every error names the file.
namespace sampan::formats {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

class InputFile {
 public:
  explicit InputFile(std::string path);
  // Reads bytes that came from the file `path`. They must outlive this.
  InputFile(std::string path, std::string_view bytes);

  const std::string& path() const { return path_; }
  int64_t remaining() const { return remaining_; }

  // Refuses to go on unless `count` bytes remain. `what` is what they would have held.
  void require(int64_t count, std::string_view what) const;
  void read(void* data, int64_t count, std::string_view what);
  std::string read_bytes(int64_t count, std::string_view what);

  template <class Number>
  Number read_number(std::string_view what) {
    Number number = 0;
    read(&number, sizeof number, what);
    return number;
  }

 private:
  std::string path_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  int64_t remaining_ = 0;
};

// Written under a temporary name, so that the file at `path` stays as it was until `commit`.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  // Puts all that was written on the disk. Files that belong together are all finished before any is committed.
  void finish();
  void commit();

 private:
  std::string path_;
  std::string temporary_;
  std::unique_ptr<std::FILE, CloseFile> file_;
};

}  // namespace sampan::formats
