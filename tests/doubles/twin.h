// An AMD or Intel image on a double. Its names and layouts come from the image, and its code and
// variables from its twin: the same source, built for the host device. DOUBLE_TWINS lists the
// programs that hold twins, separated by colons.
#pragma once
#include <dlfcn.h>
#include <elf.h>
#include <link.h>
#include <unistd.h>

#include <chrono>
#include <fstream>

#include "image.h"

// A long kernel keeps all work from ending for `running_us`. Real time counts that down, and so does
// a wait of at most `most_us`, which takes none. Returns how long the wait would have taken.
inline long let_pass(uint64_t most_us) {
  auto now = std::chrono::duration_cast<std::chrono::microseconds>(std::chrono::steady_clock::now().time_since_epoch()).count();
  long &left = value("running_us"), before = std::exchange(value("looked_us"), now);
  if (before) left -= std::min(left, now - before);
  long waited = std::min<uint64_t>(left, most_us);
  if (!(left -= waited)) value("looked_us") = 0;
  return waited;
}

// A copy with one end in host bytes that are no region. `check` says whether the device reaches them.
inline std::function<void()> copying_in_place(int device, uintptr_t on_device, Rows bytes, std::function<bool()> check) {
  REQUIRE(check() && reachable(device, on_device, bytes.width).on_device());
  return [=] {
    REQUIRE(check() && reachable(device, on_device, bytes.width).on_device());
    memcpy((void *)bytes.to, (void *)bytes.from, bytes.width);
  };
}

struct Symbol {
  std::string bytes;
  bool is_function;
};

// The sections and symbols of an ELF file, by name; none for anything else.
struct Elf {
  std::map<std::string, std::string> sections;
  std::map<std::string, Symbol> symbols;

  explicit Elf(const std::string &file) {
    if (file.compare(0, SELFMAG, ELFMAG)) return;
    auto header = read_at<Elf64_Ehdr>(file, 0);
    auto section = [&](int i) { return read_at<Elf64_Shdr>(file, header.e_shoff + i * sizeof(Elf64_Shdr)); };
    auto data = [&](Elf64_Shdr in, size_t offset, size_t size) {
      return in.sh_type == SHT_NOBITS ? std::string(size, 0) : file.substr(in.sh_offset + offset, size);
    };
    for (int i = 0; i < header.e_shnum; i++) {
      auto table = section(i);
      if (table.sh_type != SHT_NOBITS)
        sections[&file[section(header.e_shstrndx).sh_offset + table.sh_name]] = data(table, 0, table.sh_size);
      for (size_t at = 0; table.sh_type == SHT_SYMTAB && at < table.sh_size; at += sizeof(Elf64_Sym)) {
        auto symbol = read_at<Elf64_Sym>(file, table.sh_offset + at);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_TLS || !symbol.st_size || !symbol.st_shndx || symbol.st_shndx >= header.e_shnum) continue;
        auto home = section(symbol.st_shndx);
        symbols[&file[section(table.sh_link).sh_offset + symbol.st_name]] = {
            data(home, symbol.st_value - home.sh_addr, symbol.st_size), ELF64_ST_TYPE(symbol.st_info) == STT_FUNC};
      }
    }
  }
};

// The image of the first twin that has no kernel which `image` lacks.
inline std::string find_twin(const std::string &image) {
  std::istringstream paths(getenv("DOUBLE_TWINS") ? getenv("DOUBLE_TWINS") : "");
  for (std::string path; getline(paths, path, ':');) {
    std::ostringstream program;
    program << std::ifstream(path).rdbuf();
    std::string container = Elf(program.str()).sections.at(".llvm.offloading");
    auto entry = read_at<uint64_t>(container, 16);
    auto twin = container.substr(read_at<uint64_t>(container, entry + 24), read_at<uint64_t>(container, entry + 32));
    bool suits = true;
    for (auto &[name, symbol] : Elf(twin).symbols)
      if (name.starts_with("__omp_offloading_") && symbol.is_function && name.find_first_not_of("0123456789", name.rfind("_l") + 2) == name.npos)
        suits &= image.find(name) != image.npos;
    if (suits) return twin;
  }
  return "";
}

class Program : public Image {
  void *twin = nullptr;
  int twin_file = -1;
  std::string twin_path() const { return "/proc/self/fd/" + std::to_string(twin_file); }

 public:
  const unsigned reach;
  const std::string image;
  const Elf elf;

  Program(int device, unsigned reach, std::string bytes) : Image(device), reach(reach), image(bytes), elf(image) {
    std::string code = find_twin(image);
    if (code.empty()) return;
    twin_file = memfd_create("twin", MFD_CLOEXEC);
    REQUIRE(write(twin_file, code.data(), code.size()) == (ssize_t)code.size());
    Unlocked unlocked;
    twin = dlopen(twin_path().c_str(), RTLD_NOW);
    REQUIRE(twin);
  }

  ~Program() {
    REQUIRE(running == 0);
    for (auto &[name, at] : globals)
      if (in_twin(name)) remove_region(at, {Memory::Global});
      else deallocate(at, {Memory::Global});
    if (!twin) return;
    Unlocked unlocked;
    dlclose(twin);
    // The loader knows a library by its path, which must not come back while that is loaded.
    if (!dlopen(twin_path().c_str(), RTLD_NOW | RTLD_NOLOAD)) close(twin_file);
  }

  bool is_elf() const { return !elf.sections.empty(); }

  // A symbol that the twin itself defines.
  const Elf64_Sym *in_twin(const std::string &name) const {
    Dl_info info;
    Elf64_Sym *symbol;
    void *at = twin ? dlsym(twin, name.c_str()) : nullptr;
    bool own = at && dladdr1(at, &info, (void **)&symbol, RTLD_DL_SYMENT) && twin_path() == info.dli_fname;
    return own ? symbol : nullptr;
  }

  // The initial bytes of a global that only the GPU has. SPIR-V is not compiled here, so each of its
  // kernel environments is one for SPMD with at most 128 threads, and the address of a constructor
  // or destructor is its priority.
  std::string own_bytes(const std::string &name) const {
    auto symbol = elf.symbols.find(name);
    if (symbol != elf.symbols.end()) return symbol->second.is_function ? "" : symbol->second.bytes;
    if (is_elf() || image.find(name) == image.npos) return "";
    if (name.starts_with("__init_array_") || name.starts_with("__fini_array_")) {
      long priority = atol(&name[name.rfind('_') + 1]);
      return std::string((char *)&priority, sizeof priority);
    }
    if (!name.ends_with("_kernel_environment")) return "";
    std::string environment(48, 0);
    environment[2] = 2, environment[8] = char(128);
    return environment;
  }

  // Its address and size; zeros if there is none.
  std::pair<uintptr_t, size_t> global(const std::string &name) {
    if (!globals.count(name)) {
      std::string bytes = own_bytes(name);
      auto *symbol = in_twin(name);
      if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && image.find(name) != image.npos) {
        add_region(globals[name] = (uintptr_t)dlsym(twin, name.c_str()), {symbol->st_size, Memory::Global, device, reach});
      } else if (!bytes.empty()) {
        globals[name] = allocate({bytes.size(), Memory::Global, device, reach});
        bytes.copy((char *)globals[name], bytes.size());
      } else {
        return {0, 0};
      }
    }
    return {globals[name], region_of(globals[name], 1)->size};
  }

 private:
  std::string environment_of(const std::string &kernel) const override { return own_bytes(kernel + "_kernel_environment"); }

  // SPIR-V's linker builds no array of constructors or destructors, so the runtime must have.
  void count_structors(const std::string &array) {
    long *start = *(long **)global(array + "_start").first, *end = *(long **)global(array + "_end").first;
    REQUIRE(reachable(device, (uintptr_t)start, 8 * (end - start)).on_device() && *start && std::is_sorted(start, end));
    value("structors") += end - start;
  }

  void execute(const Launch &launch) override {
    if (launch.is_structor() && !is_elf()) count_structors(launch.kernel.ends_with("init") ? "__init_array" : "__fini_array");
    if (launch.is_structor()) return;  // The twin runs its own when it is loaded and unloaded.
    for (uint64_t word : launch.arguments)
      if (Region *region = region_of(word, 1); region && !(region->reach >> device & 1)) value("fault") = word, value("dead") = 1;
    if (value("dead")) return;
    REQUIRE(in_twin(launch.kernel));
    // Six arguments go in registers, and the rest on the stack, where a large struct goes too.
    struct Rest { uint64_t words[506]; };
    struct { uint64_t first[6]; Rest rest; } all = {};
    REQUIRE(launch.arguments.size() <= 512);
    memcpy(&all, launch.arguments.data(), 8 * launch.arguments.size());
    using Word = uint64_t;
    auto kernel = (void (*)(Word, Word, Word, Word, Word, Word, Rest))dlsym(twin, launch.kernel.c_str());
    Unlocked unlocked;
    kernel(all.first[0], all.first[1], all.first[2], all.first[3], all.first[4], all.first[5], all.rest);
  }
};
