/* The bytes that each field takes on a 64-bit target. Lines are added here, never changed. */
#include "abi/base.h"
#include "abi/checkpoint.h"
#include "abi/device.h"
#include "abi/draft.h"
#include "abi/generate.h"
#include "abi/handover.h"
#include "abi/inspect.h"
#include "abi/kernels.h"
#include "abi/latent.h"
#include "abi/plan.h"
#include "abi/plugin.h"
#include "abi/snapshot.h"
#include "abi/vision.h"

#define PIN(type, field, begin, end) \
  _Static_assert(offsetof(type, field) == (begin) && TF_SIZE_THROUGH(type, field) == (end), #type "." #field " moved")

PIN(tf_error, size, 0, 4);
PIN(tf_error, message, 4, 1024);

PIN(tf_tensor, size, 0, 4);
PIN(tf_tensor, rank, 4, 8);
PIN(tf_tensor, name, 8, 16);
PIN(tf_tensor, dtype, 16, 24);
PIN(tf_tensor, shape, 24, 32);
PIN(tf_tensor, data, 32, 40);
PIN(tf_tensor, bytes, 40, 48);

PIN(tf_checkpoint, size, 0, 4);
PIN(tf_checkpoint, host, 8, 16);
PIN(tf_checkpoint, path, 16, 24);
PIN(tf_checkpoint, format, 24, 32);
PIN(tf_checkpoint, tensor_count, 32, 40);
PIN(tf_checkpoint, tensor_at, 40, 48);
PIN(tf_checkpoint, find_tensor, 48, 56);
PIN(tf_checkpoint, document, 56, 64);

PIN(tf_target, size, 0, 4);
PIN(tf_target, compute_capability, 4, 8);
PIN(tf_target, name, 8, 16);
PIN(tf_target, threads, 16, 20);

PIN(tf_buffer, size, 0, 4);
PIN(tf_buffer, filled, 4, 8);
PIN(tf_buffer, data, 8, 16);
PIN(tf_buffer, bytes, 16, 24);

PIN(tf_device, size, 0, 4);
PIN(tf_device, host, 8, 16);
PIN(tf_device, target, 16, 24);
PIN(tf_device, stream, 24, 32);
PIN(tf_device, acquire, 32, 40);
PIN(tf_device, mark_filled, 40, 48);
PIN(tf_device, release, 48, 56);
PIN(tf_device, account, 56, 64);
PIN(tf_device, progress, 64, 72);
PIN(tf_device, sample, 72, 80);
PIN(tf_device, read_weights, 80, 88);
PIN(tf_device, release_weights, 88, 96);

PIN(tf_generate_plan, size, 0, 4);
PIN(tf_generate_plan, features, 4, 8);
PIN(tf_generate_plan, vocab_size, 8, 12);
PIN(tf_generate_plan, max_context, 12, 16);
PIN(tf_generate_plan, max_lanes, 16, 20);
PIN(tf_generate_plan, max_round_rows, 20, 24);
PIN(tf_generate_plan, max_window_rows, 24, 28);
PIN(tf_generate_plan, max_piece_rows, 28, 32);
PIN(tf_generate_plan, page_tokens, 32, 36);
PIN(tf_generate_plan, weight_bytes, 40, 48);
PIN(tf_generate_plan, workspace_bytes, 48, 56);
PIN(tf_generate_plan, lane_bytes, 56, 64);
PIN(tf_generate_plan, token_bytes, 64, 72);
PIN(tf_generate_plan, embedding_width, 72, 76);
PIN(tf_generate_plan, max_pass_rows, 76, 80);
PIN(tf_generate_plan, pass_row_bytes, 80, 88);

PIN(tf_generate_config, size, 0, 4);
PIN(tf_generate_config, lanes, 4, 8);
PIN(tf_generate_config, context, 8, 12);
PIN(tf_generate_config, pool_tokens, 16, 24);
PIN(tf_generate_config, pass_rows, 24, 28);

PIN(tf_row_logprobs, chosen, 0, 4);
PIN(tf_row_logprobs, tokens, 4, 84);
PIN(tf_row_logprobs, values, 84, 164);

PIN(tf_piece, size, 0, 4);
PIN(tf_piece, lane, 4, 8);
PIN(tf_piece, rows, 8, 12);
PIN(tf_piece, tokens, 16, 24);
PIN(tf_piece, embeddings, 24, 32);
PIN(tf_piece, logprobs, 32, 40);
PIN(tf_piece, next_token, 40, 44);

PIN(tf_sampling, size, 0, 4);
PIN(tf_sampling, top_k, 4, 8);
PIN(tf_sampling, temperature, 8, 12);
PIN(tf_sampling, top_p, 12, 16);
PIN(tf_sampling, min_p, 16, 20);
PIN(tf_sampling, seed, 24, 32);

PIN(tf_window, size, 0, 4);
PIN(tf_window, lane, 4, 8);
PIN(tf_window, rows, 8, 12);
PIN(tf_window, tokens, 16, 24);
PIN(tf_window, sampling, 24, 32);
PIN(tf_window, drawn, 32, 40);
PIN(tf_window, logits, 40, 48);
PIN(tf_window, steering, 48, 56);
PIN(tf_window, logprobs, 56, 64);

PIN(tf_steering, size, 0, 4);
PIN(tf_steering, count, 4, 8);
PIN(tf_steering, tokens, 8, 16);
PIN(tf_steering, penalties, 16, 24);
PIN(tf_steering, biases, 24, 32);
PIN(tf_steering, mask, 32, 40);

PIN(tf_vision_plan, size, 0, 4);
PIN(tf_vision_plan, features, 4, 8);
PIN(tf_vision_plan, row_width, 8, 12);
PIN(tf_vision_plan, row_token, 12, 16);
PIN(tf_vision_plan, summary_width, 16, 20);
PIN(tf_vision_plan, weight_bytes, 24, 32);
PIN(tf_vision_plan, workspace_bytes, 32, 40);

PIN(tf_media, size, 0, 4);
PIN(tf_media, kind, 4, 8);
PIN(tf_media, width, 8, 12);
PIN(tf_media, height, 12, 16);
PIN(tf_media, frame_count, 16, 20);
PIN(tf_media, max_rows, 20, 24);
PIN(tf_media, frames, 24, 32);
PIN(tf_media, frame_indices, 32, 40);
PIN(tf_media, frame_rate, 40, 48);
PIN(tf_media, pruning_rate, 48, 56);

PIN(tf_vision_layout, size, 0, 4);
PIN(tf_vision_layout, host, 8, 16);
PIN(tf_vision_layout, text, 16, 24);
PIN(tf_vision_layout, rows, 24, 32);

PIN(tf_vision_output, size, 0, 4);
PIN(tf_vision_output, rows, 8, 16);
PIN(tf_vision_output, layout, 16, 24);
PIN(tf_vision_output, summary, 24, 32);
PIN(tf_vision_output, features, 32, 40);

PIN(tf_vision_measure, size, 0, 4);
PIN(tf_vision_measure, rows, 4, 8);
PIN(tf_vision_measure, grid_width, 8, 12);
PIN(tf_vision_measure, grid_height, 12, 16);

PIN(tf_vision, size, 0, 4);
PIN(tf_vision, plan, 8, 16);
PIN(tf_vision, create, 16, 24);
PIN(tf_vision, destroy, 24, 32);
PIN(tf_vision, measure, 32, 40);
PIN(tf_vision, begin, 40, 48);
PIN(tf_vision, step, 48, 56);

PIN(tf_generate, size, 0, 4);
PIN(tf_generate, plan, 8, 16);
PIN(tf_generate, create, 16, 24);
PIN(tf_generate, destroy, 24, 32);
PIN(tf_generate, open_lane, 32, 40);
PIN(tf_generate, close_lane, 40, 48);
PIN(tf_generate, prompt, 48, 56);
PIN(tf_generate, submit, 56, 64);
PIN(tf_generate, collect, 64, 72);
PIN(tf_generate, keep, 72, 80);
PIN(tf_generate, submit_pass, 80, 88);

PIN(tf_inspect, size, 0, 4);
PIN(tf_inspect, counters, 8, 16);
PIN(tf_inspect, trace, 16, 24);

PIN(tf_plan_report, size, 0, 4);
PIN(tf_plan_report, host, 8, 16);
PIN(tf_plan_report, tensor, 16, 24);
PIN(tf_plan_report, kernel, 24, 32);
PIN(tf_plan_report, property, 32, 40);

PIN(tf_host, size, 0, 4);
PIN(tf_host, abi_version, 4, 8);
PIN(tf_host, host, 8, 16);
PIN(tf_host, log, 16, 24);
PIN(tf_host, service, 24, 32);

PIN(tf_plugin, size, 0, 4);
PIN(tf_plugin, abi_version, 4, 8);
PIN(tf_plugin, description, 8, 16);
PIN(tf_plugin, capabilities, 16, 24);
PIN(tf_plugin, capability, 24, 32);
PIN(tf_plugin, serves, 32, 40);
PIN(tf_plugin, deinit, 40, 48);

PIN(tf_proposal, size, 0, 4);
PIN(tf_proposal, lane, 4, 8);
PIN(tf_proposal, pending, 8, 12);
PIN(tf_proposal, depth, 12, 16);
PIN(tf_proposal, sampling, 16, 24);
PIN(tf_proposal, drafts, 24, 32);

PIN(tf_draft, size, 0, 4);
PIN(tf_draft, plan, 8, 16);
PIN(tf_draft, create, 16, 24);
PIN(tf_draft, propose, 24, 32);

PIN(tf_snapshot_info, size, 0, 4);
PIN(tf_snapshot_info, snap_lookahead, 4, 8);
PIN(tf_snapshot_info, format_id, 8, 16);
PIN(tf_snapshot_info, numerics_id, 16, 24);
PIN(tf_snapshot_info, numerics_pinned, 24, 28);
PIN(tf_snapshot_info, saves_windows, 28, 32);

PIN(tf_handover, size, 0, 4);
PIN(tf_handover, layout_id, 8, 16);
PIN(tf_handover, hand_over, 16, 24);
PIN(tf_handover, take_over, 24, 32);

PIN(tf_snapshot_bytes, size, 0, 4);
PIN(tf_snapshot_bytes, on_device, 4, 8);
PIN(tf_snapshot_bytes, bytes, 8, 16);
PIN(tf_snapshot_bytes, block_bytes, 16, 24);
PIN(tf_snapshot_bytes, blocks, 24, 32);

PIN(tf_snapshot, size, 0, 4);
PIN(tf_snapshot, describe, 8, 16);
PIN(tf_snapshot, measure, 16, 24);
PIN(tf_snapshot, save, 24, 32);
PIN(tf_snapshot, restore, 32, 40);

PIN(tf_kernel_record, size, 0, 4);
PIN(tf_kernel_record, compute_capability, 4, 8);
PIN(tf_kernel_record, architecture, 8, 16);
PIN(tf_kernel_record, symbol, 16, 24);
PIN(tf_kernel_record, name, 24, 32);
PIN(tf_kernel_record, registers, 32, 36);
PIN(tf_kernel_record, static_shared_bytes, 36, 40);
PIN(tf_kernel_record, launch_bound, 40, 44);
PIN(tf_kernel_record, threads, 44, 48);
PIN(tf_kernel_record, dynamic_shared_bytes, 48, 52);
PIN(tf_kernel_record, shared_opt_in, 52, 56);
PIN(tf_kernel_record, cluster_blocks, 56, 60);

PIN(tf_kernel_usage, size, 0, 4);
PIN(tf_kernel_usage, registers, 4, 8);
PIN(tf_kernel_usage, static_shared_bytes, 8, 12);
PIN(tf_kernel_usage, most_threads, 12, 16);

PIN(tf_contract_options, size, 0, 4);
PIN(tf_contract_options, small, 4, 8);
PIN(tf_contract_options, filter, 8, 16);
PIN(tf_contract_options, seed, 16, 24);

PIN(tf_contract_result, size, 0, 4);
PIN(tf_contract_result, verdict, 4, 8);
PIN(tf_contract_result, gate, 8, 16);
PIN(tf_contract_result, name, 16, 24);
PIN(tf_contract_result, evidence, 24, 32);
PIN(tf_contract_result, seconds, 32, 40);

PIN(tf_kernels, size, 0, 4);
PIN(tf_kernels, record_at, 8, 16);
PIN(tf_kernels, usage_at, 16, 24);
PIN(tf_kernels, run_contract, 24, 32);

PIN(tf_latent_config, size, 0, 4);
PIN(tf_latent_config, directions, 4, 8);
PIN(tf_latent_config, precision, 8, 12);
PIN(tf_latent_config, max_pixels, 16, 24);

PIN(tf_latent_plan, size, 0, 4);
PIN(tf_latent_plan, precision, 4, 8);
PIN(tf_latent_plan, row_width, 8, 12);
PIN(tf_latent_plan, patch_pixels, 12, 16);
PIN(tf_latent_plan, weight_bytes, 16, 24);
PIN(tf_latent_plan, workspace_bytes, 24, 32);

PIN(tf_latent_job, size, 0, 4);
PIN(tf_latent_job, direction, 4, 8);
PIN(tf_latent_job, recipe, 8, 16);
PIN(tf_latent_job, width, 16, 20);
PIN(tf_latent_job, height, 20, 24);
PIN(tf_latent_job, channels, 24, 28);
PIN(tf_latent_job, pixels, 32, 40);
PIN(tf_latent_job, noise, 40, 48);
PIN(tf_latent_job, seed, 48, 56);
PIN(tf_latent_job, rows, 56, 64);

PIN(tf_latent_measure, size, 0, 4);
PIN(tf_latent_measure, width, 4, 8);
PIN(tf_latent_measure, height, 8, 12);
PIN(tf_latent_measure, rows, 12, 16);
PIN(tf_latent_measure, leading_rows, 16, 20);
PIN(tf_latent_measure, noise_height, 20, 24);
PIN(tf_latent_measure, noise_width, 24, 28);
PIN(tf_latent_measure, noise_channels, 28, 32);

PIN(tf_latent_output, size, 0, 4);
PIN(tf_latent_output, rows, 8, 16);
PIN(tf_latent_output, pixels, 16, 24);
PIN(tf_latent_output, stage_sink, 24, 32);
PIN(tf_latent_output, user, 32, 40);

PIN(tf_latent, size, 0, 4);
PIN(tf_latent, plan, 8, 16);
PIN(tf_latent, create, 16, 24);
PIN(tf_latent, destroy, 24, 32);
PIN(tf_latent, measure, 32, 40);
PIN(tf_latent, begin, 40, 48);
PIN(tf_latent, step, 48, 56);
