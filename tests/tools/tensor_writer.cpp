#include "tests/tools/tensor_writer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <fstream>
#include <stdexcept>

namespace tf::testing {

void TensorWriter::append(const std::string& name, const std::string& dtype, const std::vector<uint64_t>& shape,
                          std::span<const std::byte> data) {
  const auto [entry, is_new] = tensors_.try_emplace(name, Tensor{dtype, shape, {}});
  Tensor& tensor = entry->second;
  if (!is_new) tensor.shape.at(0) += shape.at(0);
  tensor.data.append(reinterpret_cast<const char*>(data.data()), data.size());
}

void TensorWriter::write(const std::filesystem::path& path) const {
  std::string header = "{";
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors_) {
    if (header.size() > 1) header += ',';
    header += fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name, tensor.dtype,
                          fmt::join(tensor.shape, ","), offset, offset + tensor.data.size());
    offset += tensor.data.size();
  }
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');

  std::ofstream file(path, std::ios::binary);
  file << frame_header(header);
  for (const auto& [name, tensor] : tensors_) file << tensor.data;
  file.close();
  if (!file) throw std::runtime_error("cannot write " + path.string());
}

std::string frame_header(const std::string& header) {
  std::string bytes;
  for (int shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(uint64_t{header.size()} >> shift);
  return bytes + header;
}

}  // namespace tf::testing
