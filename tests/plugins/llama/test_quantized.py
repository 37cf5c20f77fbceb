"""A toy Llama as each quantizer of safetensors stores it, against transformers on the values that it stands for."""

import json
import shutil
import subprocess

import pytest
import torch
from safetensors.torch import load_file, save_file

from reference import llama_standin
from reference.oracle import LlamaOracle
from reference.parity import assert_within_bounds, compare
from reference.probe import mixed_script

E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


def fp8(name, dtype, block_rows, block_cols):
    """A block's side of None is the matrix's."""

    def encode(matrix):
        rows, cols = block_rows or matrix.shape[0], block_cols or matrix.shape[1]
        largest = torch.nn.functional.max_pool2d(matrix.abs()[None], (rows, cols), ceil_mode=True)[0]
        # Spread out, so that a neighbour's scale gives other values.
        scales = (largest / 448 * (1 + 3 * torch.rand(largest.shape))).to(dtype)
        each = scales.float().repeat_interleave(rows, 0).repeat_interleave(cols, 1)[: len(matrix), : matrix.shape[1]]
        codes = (matrix / each).clamp(-448, 448).to(torch.float8_e4m3fn)
        return {"weight": codes, name: scales if block_rows else scales[0]}, codes.float() * each

    return encode


def nvfp4(matrix):
    groups = matrix.unflatten(1, (-1, 16))
    factor = 6 * 448 / matrix.abs().max()
    scales = (groups.abs().amax(-1) / 6 * factor).to(torch.float8_e4m3fn)
    units = scales.float()[..., None] / factor
    codes = ((groups / units)[..., None] - E2M1).abs().argmin(-1)
    packed = (codes[..., 0::2] | codes[..., 1::2] << 4).flatten(1).to(torch.uint8)
    scalars = {"weight_global_scale": factor[None], "input_global_scale": torch.ones(1)}
    return {"weight_packed": packed, "weight_scale": scales} | scalars, (E2M1[codes] * units).flatten(1)


def compressed(layout, **weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": {"type": "float", "block_structure": None} | weights}}
    unused = {"sparsity_config": {}, "transform_config": {}}
    return {"quant_method": "compressed-tensors", "format": layout, "config_groups": groups} | unused


SCHEMES = {
    "nvfp4": (nvfp4, compressed("nvfp4-pack-quantized", strategy="tensor_group", group_size=16)),
    "fp8-tensor": (fp8("weight_scale", torch.bfloat16, None, None), compressed("float-quantized", strategy="tensor")),
    "fp8-row": (fp8("weight_scale", torch.bfloat16, 1, None), compressed("float-quantized", strategy="channel")),
    "fp8-block": (
        fp8("weight_scale", torch.float16, 128, 128),
        compressed("float-quantized", strategy="block", block_structure=[128, 128]),
    ),
    "fp8-block-inv": (
        fp8("weight_scale_inv", torch.float32, 128, 128),
        {"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]},
    ),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_it_matches_transformers(build_dir, toy_llama, tmp_path, scheme, target):
    encode, settings = SCHEMES[scheme]
    torch.manual_seed(0)
    ours, twin = (shutil.copytree(toy_llama("plain"), tmp_path / name) for name in ("quantized", "twin"))
    stored = load_file(twin / "model.safetensors")
    values = {name: tensor.float() for name, tensor in stored.items()}
    for name in [name for name in stored if "_proj" in name or "lm_head" in name]:
        if scheme == "nvfp4" and values[name].shape[1] % 16 != 0:
            continue
        tensors, values[name] = encode(stored.pop(name).float())
        stored |= {name.removesuffix("weight") + suffix: tensor for suffix, tensor in tensors.items()}
    assert len(stored) > len(values)
    save_file(stored, ours / "model.safetensors")
    save_file(values, twin / "model.safetensors")
    config = json.loads((ours / "config.json").read_text())
    (ours / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))

    script, stream = mixed_script(llama_standin.VOCAB)
    trace = script.run(build_dir, ours, target, trace=True).trace(stream)
    assert_within_bounds(compare(trace, LlamaOracle(twin), target))
    command = [build_dir / "bin/tf-host", "plan", "--target", "cpu", "--model", ours]
    assert "does not know" not in subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
