// Runs one case of a workload in GPGPU-Sim's PTX mode, which takes the place of CUDA's runtime.
// It does what nvcc's start-up code and a workload's main() would, as the file `case.txt` says:
//
//   arena FILE                                      first: the memory's contents
//   constant SYMBOL FILE
//   launch KERNEL GRID*3 BLOCK*3 SHARED COUNT (offset N | bits N)*COUNT
//   output OFFSET BYTES FILE
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <string>
#include <vector>

// Declared here, so that no CUDA toolkit is needed.
struct dim3 {
  unsigned x, y, z;
};
extern "C" {
void **__cudaRegisterFatBinary(void *);
void __cudaRegisterFunction(void **, const char *, const char *, const char *, int, void *, void *, void *, void *);
void __cudaRegisterVar(void **, const char *, const char *, const char *, int, int, int, int);
unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, void *);
int cudaLaunchKernel(const char *, dim3, dim3, const void **, size_t, void *);
int cudaMalloc(void **, size_t);
int cudaMemcpy(void *, const void *, size_t, int);
int cudaMemcpyToSymbol(const char *, const void *, size_t, size_t, int);
int cudaDeviceSynchronize();
}

namespace {

constexpr int kToDevice = 1, kToHost = 2;
constexpr std::uintptr_t kPage = 2 << 20;

void require(bool holds, const std::string &what) {
  if (holds) return;
  std::fflush(stdout);
  std::fprintf(stderr, "GemAtlas host: ERROR: cannot %s.\n", what.c_str());
  _exit(1);
}

std::string contents(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "read " + path);
  std::ostringstream all;
  all << file.rdbuf();
  return all.str();
}

class Host {
 public:
  void arena(std::istream &words) {
    const std::string image = contents(word(words));
    void *start = nullptr;
    require(!cudaMalloc(&start, image.size() + kPage), "allocate the arena");
    arena_ = reinterpret_cast<char *>((reinterpret_cast<std::uintptr_t>(start) + kPage - 1) / kPage * kPage);
    require(!cudaMemcpy(arena_, image.data(), image.size(), kToDevice), "fill the arena");
  }

  void constant(std::istream &words) {
    const char *symbol = names_.insert(word(words)).first->c_str();
    const std::string values = contents(word(words));
    __cudaRegisterVar(module_, symbol, symbol, symbol, 0, values.size(), 1, 0);
    require(!cudaMemcpyToSymbol(symbol, values.data(), values.size(), 0, kToDevice), "fill a constant");
  }

  void launch(std::istream &words) {
    const auto [name, first] = names_.insert(word(words));
    const char *kernel = name->c_str();
    if (first) __cudaRegisterFunction(module_, kernel, kernel, kernel, -1, nullptr, nullptr, nullptr, nullptr);
    dim3 grid, block;
    size_t shared = 0, count = 0;
    words >> grid.x >> grid.y >> grid.z >> block.x >> block.y >> block.z >> shared >> count;
    std::vector<std::uint64_t> values(count);
    std::vector<const void *> arguments;
    for (auto &value : values) {
      const bool offset = word(words) == "offset";
      words >> value;
      if (offset) value += reinterpret_cast<std::uintptr_t>(arena_);
      arguments.push_back(&value);
    }
    require(!words.fail(), "understand a launch");
    __cudaPushCallConfiguration(grid, block, shared, nullptr);
    // The simulator prints a kernel's statistics before it counts as idle.
    require(!cudaLaunchKernel(kernel, grid, block, arguments.data(), shared, nullptr) && !cudaDeviceSynchronize(),
            "launch " + *name);
  }

  void output(std::istream &words) {
    size_t offset = 0, bytes = 0;
    words >> offset >> bytes;
    const std::string path = word(words);
    std::vector<char> values(bytes);
    require(!cudaMemcpy(values.data(), arena_ + offset, bytes, kToHost), "fetch " + path);
    require(!std::ofstream(path, std::ios::binary).write(values.data(), bytes).flush().fail(), "write " + path);
  }

  static std::string word(std::istream &words) {
    std::string found;
    words >> found;
    return found;
  }

 private:
  void **module_ = __cudaRegisterFatBinary(nullptr);
  char *arena_ = nullptr;
  // The runtime knows a kernel or a symbol by an address, and that of its name serves.
  std::set<std::string> names_;
};

}  // namespace

int main() {
  // The simulator says why it gives up, and then aborts without flushing.
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  Host host;
  std::istringstream words(contents("case.txt"));
  for (std::string verb; words >> verb;) {
    if (verb == "arena") host.arena(words);
    else if (verb == "constant") host.constant(words);
    else if (verb == "launch") host.launch(words);
    else if (verb == "output") host.output(words);
    else require(false, "understand " + verb);
  }
  // The simulator's thread never ends, and would race with its own destructors.
  std::fflush(nullptr);
  _exit(0);
}
