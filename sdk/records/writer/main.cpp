// tf-write-records LIBRARY: prints the source of compiled_kernels() for the kernels in a linked library.
#include <fstream>
#include <iomanip>
#include <iostream>
#include <sstream>
#include <stdexcept>

#include "sdk/records/writer/image.h"
#include "sdk/records/writer/names.h"

namespace tf::sdk::records {
namespace {

void print_source(const char* library) {
  std::ostringstream bytes;
  if (!(bytes << std::ifstream(library, std::ios::binary).rdbuf())) throw std::runtime_error("it cannot be read");
  std::cout << "#include \"sdk/records/image.h\"\n"
               "const tf::sdk::records::CompiledKernel* tf::sdk::records::compiled_kernels() {\n"
               "  static constexpr CompiledKernel kKernels[] = {\n";
  for (const ImageKernel& kernel : read_kernels(bytes.view())) {
    std::cout << "    {" << std::quoted(kernel.symbol) << ", " << std::quoted(plain_name(kernel.symbol)) << ", "
              << std::quoted(kernel.architecture) << ", " << kernel.compute_capability << ", " << kernel.registers
              << ", " << kernel.static_shared_bytes << ", " << kernel.launch_bound << ", " << kernel.cluster_blocks
              << "},\n";
  }
  std::cout << "    {}};\n  return kKernels;\n}\n";
}

}  // namespace
}  // namespace tf::sdk::records

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: tf-write-records LIBRARY\n";
    return 2;
  }
  try {
    tf::sdk::records::print_source(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << "cannot record the kernels of " << argv[1] << ": " << error.what() << "\n";
    return 1;
  }
  return 0;
}
