#include "host/http/request_reader.h"

#include <gtest/gtest.h>

#include <vector>

namespace tf::http {
namespace {

int refusal_of(const std::string& bytes) {
  RequestReader reader;
  reader.append(bytes);
  try {
    reader.next();
  } catch (const StatusError& error) {
    return error.status();
  }
  return 0;
}

TEST(RequestReader, ReadsPipelinedRequestsHoweverTheyAreCut) {
  const std::string bytes =
      "POST /a?x=1 HTTP/1.1\r\nX-Key: Value\r\nContent-Length: 2\r\n\r\nhi"
      "POST /b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1;x=y\r\nc\r\n0\r\n\r\n"
      "GET /c HTTP/1.0\r\n\r\n";
  for (size_t step = 1; step <= bytes.size(); ++step) {
    RequestReader reader;
    std::vector<Request> requests;
    for (size_t at = 0; at < bytes.size(); at += step) {
      reader.append(bytes.substr(at, step));
      while (auto request = reader.next()) requests.push_back(*request);
    }
    ASSERT_EQ(requests.size(), 3) << step;
    EXPECT_EQ(requests[0].path, "/a");
    EXPECT_EQ(requests[0].headers["x-key"], "Value");
    EXPECT_EQ(requests[0].body, "hi");
    EXPECT_EQ(requests[1].body, "abc");
    EXPECT_TRUE(requests[1].keep_alive);
    EXPECT_FALSE(requests[2].keep_alive);
  }
}

TEST(RequestReader, RefusesWhatIsMalformedOrTooLarge) {
  const std::string start = "POST / HTTP/1.1\r\n";
  const std::string chunked = start + "Transfer-Encoding: chunked\r\n\r\n";
  EXPECT_EQ(refusal_of("hello\r\n\r\n"), 400);
  EXPECT_EQ(refusal_of(start + "Content-Length: -1\r\n\r\n"), 400);
  EXPECT_EQ(refusal_of(start + "Content-Length: " + std::to_string(kMaxBodyBytes) + "\r\n\r\n"), 0);
  EXPECT_EQ(refusal_of(start + "Content-Length: " + std::to_string(kMaxBodyBytes + 1) + "\r\n\r\n"), 413);
  EXPECT_EQ(refusal_of(chunked + "7fffffff\r\n"), 413);
  EXPECT_EQ(refusal_of(start + "X: " + std::string(kMaxHeaderBytes, 'x')), 431);
  EXPECT_EQ(refusal_of(chunked + "1;" + std::string(kMaxHeaderBytes, 'x')), 431);
  EXPECT_EQ(refusal_of(chunked + "0\r\nX: " + std::string(kMaxHeaderBytes, 'x') + "\r\n\r\n"), 431);
}

}  // namespace
}  // namespace tf::http
