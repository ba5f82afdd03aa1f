#include "formats/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "sampan/error.h"

namespace sampan::formats {
namespace {

[[noreturn]] void fail_with_errno(const std::string& path, const char* action) {
  const int code = errno;
  fail(code == ENOENT ? ErrorKind::kFileNotFound : ErrorKind::kOS, path, "cannot ", action,
       " it: ", std::generic_category().message(code));
}

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0) fail_with_errno(path_, "open");
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::kOS, path_, "it is a folder or a device, not a file");
  file_.reset(std::fopen(path_.c_str(), "rbe"));
  // The size is that of the file opened, which a save may just have put in place.
  if (!file_ || fstat(fileno(file_.get()), &status) != 0) fail_with_errno(path_, "open");
  remaining_ = status.st_size;
}

InputFile::InputFile(std::string path, std::string_view bytes)
    : path_(std::move(path)),
      file_(fmemopen(const_cast<char*>(bytes.data()), bytes.size(), "rb")),
      remaining_(std::ssize(bytes)) {
  if (!file_) fail_with_errno(path_, "read");
}

void InputFile::require(int64_t count, std::string_view what) const {
  check(count >= 0 && count <= remaining_, path_, "the file is cut short or damaged: ", what, " needs ", count,
        " bytes and ", remaining_, " remain");
}

void InputFile::read(void* data, int64_t count, std::string_view what) {
  require(count, what);
  if (count > 0 && std::fread(data, static_cast<size_t>(count), 1, file_.get()) != 1) {
    check(std::feof(file_.get()) == 0, path_, "the file shrank while it was read");
    fail_with_errno(path_, "read");
  }
  remaining_ -= count;
}

std::string InputFile::read_bytes(int64_t count, std::string_view what) {
  require(count, what);
  std::string bytes(static_cast<size_t>(count), '\0');
  read(bytes.data(), count, what);
  return bytes;
}

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)),
      temporary_(text(path_, ".", std::random_device()(), ".tmp")),
      file_(std::fopen(temporary_.c_str(), "wbxe")) {
  if (!file_) fail_with_errno(path_, "write");
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) fail_with_errno(path_, "write");
}

void OutputFile::finish() {
  struct stat old {};
  if (stat(path_.c_str(), &old) == 0) {
    if (S_ISDIR(old.st_mode)) fail(ErrorKind::kOS, path_, "it is a folder, not a file");
    fchmod(fileno(file_.get()), old.st_mode & 0777);
  }
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0) fail_with_errno(path_, "write");
}

void OutputFile::commit() {
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_with_errno(path_, "replace");
  temporary_.clear();
}

}  // namespace sampan::formats
