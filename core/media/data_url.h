#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tf::core {

std::string encode_base64(std::string_view bytes);

// As people send it: either alphabet, with or without padding, broken into lines, percent-encoded. Throws InputError.
std::string decode_base64(std::string_view text);

bool is_data_url(std::string_view url);

// The files in a data URL: one, or the frames of "data:video/jpeg;base64,A,B,C". The media type is not believed, as
// files are recognised by content. Throws InputError.
std::vector<std::string> decode_data_url(std::string_view url);

}  // namespace tf::core
