// What passes between the host and a program's memory. Copies are queued on `stream`.
#pragma once

#include <span>
#include <string>

#include "sdk/targets/cuda/program.h"

namespace tf::sdk::cuda {

inline void wait(cudaStream_t stream, const char* doing) { check(cudaStreamSynchronize(stream), doing); }

// Sends the page table's entries for the pages that begin at `position` or later.
void send_pages(const Program& program, uint32_t lane, std::span<const uint32_t> pages, uint32_t position,
                cudaStream_t stream);

// Writes Run::embeddings over those rows of the residual stream, by way of `stage`: pinned, [rows, hidden], and not to
// be touched until the stream has been waited for.
void send_given_rows(const Program& program, std::span<const uint16_t* const> given, float* stage, cudaStream_t stream);

// Returns when `to` holds the rows, back to back. All sizes count 4-byte values.
void fetch_rows(const void* from, uint32_t stride, uint32_t width, uint32_t rows, void* to, cudaStream_t stream);

// Queues the launches one by one. With a sink, it waits for each stage and reports it, its name after `prefix`.
void run_launches(const LoweredBlock& block, const Pass& pass, const Queue& queue, const TraceSink& sink,
                  const std::string& prefix = {});

}  // namespace tf::sdk::cuda
