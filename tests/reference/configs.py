"""The JSON files that lie beside a Nemotron-H checkpoint's shards."""

from collections.abc import Sequence
from typing import Any

from reference.geometry import BLOCK_TYPES, Geometry, Tower
from reference.radio_layout import PIXEL_MEAN, PIXEL_STD
from reference.tensors import GGML_BLOCKS
from reference.vocabulary import NAMED_TOKENS, tokenizer_json

Json = dict[str, Any]

PRODUCER = {"name": "modelopt", "version": "0.37.0"}


def json_files(geometry: Geometry, formats: dict[str, str], plain: Sequence[str] = ()) -> dict[str, Json]:
    """By file name. `formats` names each quantized module's format, and `plain` lists the other matrices."""
    config = omni_config(geometry) if geometry.omni else _text_config(geometry)
    files = {
        "config.json": config,
        "generation_config.json": {
            "bos_token_id": 1,
            "do_sample": True,
            "eos_token_id": [2, 11],
            "pad_token_id": 0,
            "temperature": 1.0,
            "top_p": 0.95,
        },
        "tokenizer.json": tokenizer_json(geometry.vocab),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "add_bos_token": False,
            "unk_token": NAMED_TOKENS[0],
            "bos_token": NAMED_TOKENS[1],
            "eos_token": NAMED_TOKENS[11],
            "model_max_length": geometry.context,
        },
    }
    if geometry.tower:
        files |= processor_files(geometry.tower)
    if not formats:
        return files
    calibrated = geometry.pack.calibrated
    quantization: Json = {"kv_cache_quant_algo": "FP8" if calibrated else None}
    if set(formats.values()) == {"NVFP4"}:
        quantization |= {"quant_algo": "NVFP4", "group_size": 16, "exclude_modules": list(plain)}
    else:
        layers = {module: _algorithm(stored, calibrated) for module, stored in formats.items()}
        quantization = {"quant_algo": "MIXED_PRECISION", **quantization, "quantized_layers": layers}
        config["quantization_config"] = {"quant_method": "modelopt", "producer": PRODUCER, **quantization}
    files["hf_quant_config.json"] = {"producer": PRODUCER, "quantization": quantization}
    return files


def _algorithm(stored: str, calibrated: bool) -> Json:
    if stored == "FP8":
        return {"quant_algo": "FP8"}
    if stored == "NVFP4":
        return {"quant_algo": "NVFP4" if calibrated else "W4A16_NVFP4", "group_size": 16}
    values, size = GGML_BLOCKS[stored]
    return {
        "quant_algo": stored,
        "group_size": values,
        "packing": "ggml",
        "block_payload_bytes": size,
        "effective_bits": 8 * size / values,
    }


def _puzzle_blocks(g: Geometry) -> Json:
    blocks: list[Json] = [{"block_type": BLOCK_TYPES[letter]} for letter in g.pattern]
    for index, (count, width) in g.experts_by_block().items():
        blocks[index] |= {"n_routed_experts": count, "moe_intermediate_size": width, "num_experts_per_tok": g.top_k}
    return {
        "model_type": "nemotron_h_puzzle",
        "architectures": ["NemotronHPuzzleForCausalLM"],
        "layers_block_type": [block["block_type"] for block in blocks],
        "block_configs": blocks,
        # As in the published file, these two describe no tensor.
        "num_experts": 512,
        "num_local_experts": 512,
    }


def _uniform_blocks(g: Geometry) -> Json:
    config: Json = {"model_type": "nemotron_h", "architectures": ["NemotronHForCausalLM"]}
    for prefix, pattern in ({"": g.pattern, "mtp_": "*E"} if g.mtp else {"": g.pattern}).items():
        if g.pattern_string:
            config |= {f"{prefix}hybrid_override_pattern": pattern, "num_hidden_layers": len(g.pattern)}
        else:
            config[f"{prefix}layers_block_type"] = [BLOCK_TYPES[letter] for letter in pattern]
    if g.experts:
        ((count, width),) = set(g.experts)
        config |= {"n_routed_experts": count, "moe_intermediate_size": width, "num_experts_per_tok": g.top_k}
    return config


def _text_config(g: Geometry) -> Json:
    return {
        **(_puzzle_blocks(g) if g.puzzle else _uniform_blocks(g)),
        "dtype": "bfloat16",
        "vocab_size": g.vocab,
        "max_position_embeddings": g.context,
        "hidden_size": g.hidden,
        "layer_norm_epsilon": 1e-5,
        "mamba_num_heads": g.mamba_heads,
        "mamba_head_dim": g.mamba_head_dim,
        "n_groups": g.mamba_groups,
        "ssm_state_size": g.state_size,
        "conv_kernel": g.conv_kernel,
        "chunk_size": 128,
        "expand": 2,
        "mamba_hidden_act": "silu",
        "mamba_ssm_cache_dtype": "float32",
        "time_step_min": 0.001,
        "time_step_max": 0.1,
        "time_step_floor": 1e-4,
        "time_step_limit": [0.0, {"__float__": "Infinity"}],
        "num_attention_heads": g.heads,
        "num_key_value_heads": g.kv_heads,
        "head_dim": g.head_dim,
        "sliding_window": None,
        "intermediate_size": g.mlp_width,
        "mlp_hidden_act": "relu2",
        "moe_latent_size": g.latent,
        "moe_shared_expert_intermediate_size": g.shared_width,
        "n_shared_experts": 1,
        "n_group": g.expert_groups,
        "topk_group": g.kept_groups,
        "norm_topk_prob": True,
        "routed_scaling_factor": g.routed_scale,
        "use_conv_bias": True,
        "use_bias": False,
        "mamba_proj_bias": False,
        "attention_bias": False,
        "mlp_bias": False,
        "residual_in_fp32": False,
        "tie_word_embeddings": False,
        "num_nextn_predict_layers": int(g.mtp),
        "bos_token_id": 1,
        "eos_token_id": 2,
        "pad_token_id": 0,
    }


def omni_config(geometry: Geometry) -> Json:
    return {
        "model_type": "nemotron_h_omni",
        "architectures": ["NemotronH_Omni_Reasoning_V3"],
        "eos_token_id": 11,
        "llm_config": _text_config(geometry),
        **(_tower_config(geometry.tower) if geometry.tower else {}),
    }


def _tower_config(tower: Tower) -> Json:
    return {
        "vit_hidden_size": tower.hidden,
        "projector_hidden_size": tower.projector,
        "downsample_ratio": 0.5,
        "ps_version": "v2",
        "patch_size": 16,
        "img_context_token": NAMED_TOKENS[18],
        "img_context_token_id": 18,
        "norm_mean": PIXEL_MEAN,
        "norm_std": PIXEL_STD,
        "video_temporal_patch_size": 2,
        "video_context_token": "<video>",
        "video_context_token_id": None,
        "video_pruning_rate": 0.7,
        "vision_config": {
            **radio_config(tower),
            "min_num_patches": tower.min_patches,
            "max_num_patches": tower.max_patches,
            "video_temporal_patch_size": 2,
        },
    }


def radio_config(tower: Tower) -> Json:
    """As transformers saves a RadioModel's."""
    return {
        "model_type": "radio",
        "hidden_size": tower.hidden,
        "num_hidden_layers": tower.layers,
        "num_attention_heads": tower.heads,
        "mlp_ratio": tower.mlp_width / tower.hidden,
        "hidden_act": "gelu",
        "layer_norm_eps": 1e-6,
        "layerscale_value": 1.0,
        "qkv_bias": True,
        "use_swiglu_ffn": False,
        "num_channels": 3,
        "patch_size": 16,
        "max_img_size": tower.max_image,
        "num_cls_tokens": tower.class_rows,
        "num_registers": tower.registers,
        "summary_idxs": list(tower.summary_rows),
    }


def processor_files(tower: Tower) -> dict[str, Json]:
    settings = {
        "image_processor_type": "NemotronH_Omni_Reasoning_V3ImageProcessor",
        "patch_size": 16,
        "downsample_ratio": 0.5,
        "min_num_patches": tower.min_patches,
        "max_num_patches": tower.max_patches,
        "max_model_len": 16384,
        "rescale_factor": 1 / 255,
        "norm_mean": PIXEL_MEAN,
        "norm_std": PIXEL_STD,
        "video_target_num_patches": tower.video_patches,
        "video_maintain_aspect_ratio": True,
    }
    return {
        "preprocessor_config.json": settings,
        "processor_config.json": {"image_processor": settings, "video_temporal_patch_dim": 2},
    }
