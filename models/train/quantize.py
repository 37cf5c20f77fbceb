"""Encoders for the quantized formats."""

from dataclasses import dataclass

import gguf
import torch
from torch import Tensor

E2M1_VALUES = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]
E4M3_MAX = 448.0


@dataclass(frozen=True)
class Encoded:
    tensors: dict[str, Tensor]  # by the end of their names
    values: Tensor  # the matrix that they stand for


def _from_ggml(blocks: Tensor, ggml_type: gguf.GGMLQuantizationType) -> Encoded:
    return Encoded({"weight": blocks}, torch.from_numpy(gguf.dequantize(blocks.flatten(1).cpu().numpy(), ggml_type)))


def _bytes(values: Tensor) -> Tensor:
    """[...] -> [..., bytes of one value]."""
    return values.flatten().view(torch.uint8).view(*values.shape, -1)


def q8_0(matrix: Tensor) -> Encoded:
    blocks = gguf.quantize(matrix.cpu().numpy(), gguf.GGMLQuantizationType.Q8_0)
    return _from_ggml(torch.from_numpy(blocks).view(len(matrix), -1, 34), gguf.GGMLQuantizationType.Q8_0)


def fp8(matrix: Tensor) -> Encoded:
    scale = matrix.abs().max() / E4M3_MAX
    codes = (matrix / scale).clamp(-E4M3_MAX, E4M3_MAX).to(torch.float8_e4m3fn)
    return Encoded({"weight": codes, "weight_scale": scale}, codes.float() * scale)


def nvfp4(matrix: Tensor) -> Encoded:
    groups = matrix.unflatten(1, (-1, 16))
    tensor_scale = matrix.abs().max() / (E2M1_VALUES[-1] * E4M3_MAX)
    scales = (groups.abs().amax(-1) / (E2M1_VALUES[-1] * tensor_scale)).clamp(2**-9, E4M3_MAX).to(torch.float8_e4m3fn)
    unit = scales.float()[..., None] * tensor_scale
    table = matrix.new_tensor(E2M1_VALUES)
    nearest = ((groups.abs() / unit)[..., None] - table).abs().argmin(-1)
    codes = (nearest + 8 * (groups < 0)).flatten(1)
    packed = (codes[:, 0::2] + 16 * codes[:, 1::2]).to(torch.uint8)
    values = (table[nearest] * unit).copysign(groups).flatten(1)
    return Encoded({"weight": packed, "weight_scale": scales, "weight_scale_2": tensor_scale}, values)


def iq2_xxs(matrix: Tensor) -> Encoded:
    gguf.quants.IQ2_XXS.init_grid()
    grid = matrix.new_tensor(gguf.quants.IQ2_XXS.grid).view(256, 8)
    runs = matrix.unflatten(1, (-1, 8, 4, 8))  # [rows, blocks, sub-blocks, runs, values]
    places = torch.arange(8, device=matrix.device)

    # A sub-block's scale gives the grid the RMS of its values.
    wanted = runs.square().mean((-1, -2)).sqrt() / grid.square().mean().sqrt()
    block_scale = (wanted.amax(-1) / (15.5 / 4)).clamp(min=2**-24).half()
    levels = (4 * wanted / block_scale.float()[..., None] - 0.5).round().clamp(0, 15)
    scales = block_scale.float()[..., None] * (levels + 0.5) / 4

    # A run has an even number of minus signs; where it must, its smallest value takes the wrong one.
    negative = runs < 0
    odd = negative.sum(-1, keepdim=True) % 2 == 1
    negative ^= odd & (places == runs.abs().argmin(-1, keepdim=True))
    magnitudes = torch.where(negative, -runs, runs) / scales[..., None, None]
    indices = (grid.square().sum(-1) - 2 * magnitudes @ grid.T).argmin(-1)

    signs = (negative.long() << places)[..., :7].sum(-1)
    word = (signs << 7 * places[:4]).sum(-1) + (levels.long() << 28)
    sub_blocks = torch.cat([indices.to(torch.uint8), _bytes(word)[..., :4]], -1)
    return _from_ggml(torch.cat([_bytes(block_scale), sub_blocks.flatten(-2)], -1), gguf.GGMLQuantizationType.IQ2_XXS)


ENCODERS = {"Q8_0": q8_0, "FP8": fp8, "NVFP4": nvfp4, "IQ2_XXS": iq2_xxs}
