#include "ggml/imports.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <functional>
#include <utility>

#include "base/error.h"
#include "base/types.h"

namespace vrampool::ggml {
namespace {

#ifdef __aarch64__
constexpr unsigned kGlobalData = R_AARCH64_GLOB_DAT;
#else
constexpr unsigned kGlobalData = R_X86_64_GLOB_DAT;
#endif

using Visitor = std::function<void(const dl_phdr_info&)>;

void forEachLibrary(Visitor visit) {
  const auto call = [](dl_phdr_info* library, std::size_t /*size*/, void* visitor) {
    (*static_cast<Visitor*>(visitor))(*library);
    return 0;
  };
  dl_iterate_phdr(call, &visit);
}

const ElfW(Phdr) * segmentOf(const dl_phdr_info& library, ElfW(Word) type) {
  for (int i = 0; i < library.dlpi_phnum; i++) {
    if (library.dlpi_phdr[i].p_type == type) return &library.dlpi_phdr[i];
  }
  return nullptr;
}

Address dynamicEntry(const dl_phdr_info& library, ElfW(Sxword) tag) {
  const Address table = library.dlpi_addr + segmentOf(library, PT_DYNAMIC)->p_vaddr;
  const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(table);
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) entry++;
  return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

// glibc has relocated these entries, and musl has not.
template <class Item>
const Item* tableOf(const dl_phdr_info& library, ElfW(Sxword) tag) {
  const Address address = dynamicEntry(library, tag);
  return reinterpret_cast<const Item*>(address +
                                       (address < library.dlpi_addr ? library.dlpi_addr : 0));
}

// A call goes through a slot of DT_JMPREL, or of DT_RELA in a library built with -fno-plt. One that
// also takes the function's address may have both.
std::vector<Address> slotsOf(const dl_phdr_info& library, const char* symbol) {
  const auto* symbols = tableOf<ElfW(Sym)>(library, DT_SYMTAB);
  const char* names = tableOf<char>(library, DT_STRTAB);
  std::vector<Address> slots;
  for (const auto& [table, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    const auto* entries = tableOf<ElfW(Rela)>(library, table);
    const std::size_t count = dynamicEntry(library, size) / sizeof *entries;
    for (std::size_t i = 0; i < count; i++) {
      const auto info = entries[i].r_info;
      if ((table == DT_JMPREL || ELF64_R_TYPE(info) == kGlobalData) &&
          std::strcmp(names + symbols[ELF64_R_SYM(info)].st_name, symbol) == 0) {
        slots.push_back(library.dlpi_addr + entries[i].r_offset);
      }
    }
  }
  return slots;
}

// A library that was linked with -z now has its slots in pages that the loader made read-only.
bool overwrite(const dl_phdr_info& library, Address slot, void* hook) {
  const auto pageSize = static_cast<Size>(getpagesize());
  const ElfW(Phdr)* relro = segmentOf(library, PT_GNU_RELRO);
  const Address begin = relro == nullptr ? 0 : library.dlpi_addr + relro->p_vaddr;
  const bool sealed =
      relro != nullptr && slot >= begin && slot < roundDown(begin + relro->p_memsz, pageSize);
  void* const page = reinterpret_cast<void*>(roundDown(slot, pageSize));
  if (sealed && mprotect(page, pageSize, PROT_READ | PROT_WRITE) != 0) return false;
  __atomic_store_n(reinterpret_cast<void**>(slot), hook, __ATOMIC_RELEASE);
  if (sealed) mprotect(page, pageSize, PROT_READ);
  return true;
}

}  // namespace

std::vector<std::string> librariesNamed(const std::string& name) {
  std::vector<std::string> paths;
  forEachLibrary([&](const dl_phdr_info& library) {
    // A shared library's name may go on with its version.
    const std::string file = std::filesystem::path(library.dlpi_name).filename();
    if (file.rfind(name, 0) == 0) paths.emplace_back(library.dlpi_name);
  });
  return paths;
}

void* symbolOf(const std::string& path, const char* symbol) {
  void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  return library == nullptr ? nullptr : dlsym(library, symbol);
}

void rebind(const std::string& path, const char* symbol, void* hook) {
  bool done = false;
  forEachLibrary([&](const dl_phdr_info& library) {
    if (path != library.dlpi_name) return;
    const std::vector<Address> slots = slotsOf(library, symbol);
    const auto redirect = [&](Address slot) { return overwrite(library, slot, hook); };
    done = !slots.empty() && std::all_of(slots.begin(), slots.end(), redirect);
  });
  if (!done) throw Error(ErrorCode::Config, path + " does not import " + symbol);
}

}  // namespace vrampool::ggml
