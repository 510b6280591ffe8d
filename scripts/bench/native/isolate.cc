#include "native/isolate.h"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <iostream>
#include <stdexcept>

#include "native/gpu.h"

namespace bench {
namespace {

int runChild(const std::function<std::vector<double>()>& work, int output) try {
  const std::vector<double> numbers = work();
  FILE* file = fdopen(output, "w");
  if (file == nullptr) return 1;
  const std::size_t written = std::fwrite(numbers.data(), sizeof(double), numbers.size(), file);
  return std::fclose(file) == 0 && written == numbers.size() ? 0 : 1;
} catch (const Exhausted&) {
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

std::vector<double> readAll(int input) {
  FILE* file = fdopen(input, "r");
  if (file == nullptr) throw std::runtime_error("cannot read from a child process");
  std::vector<double> numbers;
  for (double number = 0; std::fread(&number, sizeof number, 1, file) == 1;) {
    numbers.push_back(number);
  }
  static_cast<void>(std::fclose(file));
  return numbers;
}

}  // namespace

std::vector<double> isolated(const std::function<std::vector<double>()>& work) {
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) throw std::runtime_error("cannot start a child process");
  if (child == 0) {
    close(ends[0]);
    _exit(runChild(work, ends[1]));
  }
  close(ends[1]);
  std::vector<double> numbers = readAll(ends[0]);
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) {
    throw std::runtime_error("a replay failed with wait status " + std::to_string(status));
  }
  return numbers;
}

}  // namespace bench
