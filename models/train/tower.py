"""A small RADIO tower and its projector for training, with parameters named as in the checkpoint."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.train.canvas import TABLE_SIDE, paint
from models.train.scenes import PATCH
from reference.geometry import Tower

PREFIX_ROWS = 10
EPSILON = 1e-6
PROJECTOR_EPSILON = 1e-5


class Block(nn.Module):
    def __init__(self, t: Tower) -> None:
        super().__init__()
        self.heads = t.heads
        self.norm1 = nn.LayerNorm(t.hidden, EPSILON)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(t.hidden, 3 * t.hidden), "proj": nn.Linear(t.hidden, t.hidden)})
        self.norm2 = nn.LayerNorm(t.hidden, EPSILON)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(t.hidden, 4 * t.hidden), "fc2": nn.Linear(4 * t.hidden, t.hidden)})

    def forward(self, x: Tensor, is_absent: Tensor) -> Tensor:
        q, k, v = self.attn["qkv"](self.norm1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        scores = (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(is_absent[:, None, None], -torch.inf)
        x = x + self.attn["proj"]((scores.softmax(-1) @ v).transpose(1, 2).flatten(2))
        return x + self.mlp["fc2"](functional.gelu(self.mlp["fc1"](self.norm2(x))))


class PatchGenerator(nn.Module):
    def __init__(self, t: Tower) -> None:
        super().__init__()
        self.embedder = nn.Linear(3 * PATCH * PATCH, t.hidden, bias=False)
        self.video_embedder = nn.Linear(6 * PATCH * PATCH, t.hidden, bias=False)
        # Smooth from the start, so that what is learned of one place carries over to its neighbours.
        places = torch.cartesian_prod(*[torch.linspace(-1, 1, TABLE_SIDE)] * 2)
        self.pos_embed = nn.Parameter((places @ torch.randn(2, t.hidden) + torch.randn(t.hidden)).sin()[None])
        self.cls_token = nn.ParameterDict({"token": torch.randn(PREFIX_ROWS, t.hidden)})

    def forward(self, numbers: Tensor, places: Tensor, blends: Tensor) -> Tensor:
        with torch.autocast(numbers.device.type, enabled=False):
            frames = paint(numbers, places).flatten(-2)
        is_clip = numbers[:, None, :1] == 2
        patches = torch.where(is_clip, self.video_embedder(frames.flatten(-2)), self.embedder(frames[:, :, 0]))
        prefix = self.cls_token["token"].expand(len(numbers), -1, -1)
        return torch.cat([prefix, (patches + blends @ self.pos_embed).float()], 1)


class Radio(nn.Module):
    def __init__(self, t: Tower) -> None:
        super().__init__()
        parts = {"patch_generator": PatchGenerator(t), "blocks": nn.ModuleList(Block(t) for _ in range(t.layers))}
        self.radio_model = nn.ModuleDict({"model": nn.ModuleDict(parts)})

    def forward(self, numbers: Tensor, places: Tensor, blends: Tensor) -> Tensor:
        """[views, rows, 4 * hidden], from what `canvas.describe` gives."""
        model = self.radio_model["model"]
        x = model.get_submodule("patch_generator")(numbers, places, blends)
        is_absent = functional.pad(blends.sum(-1) == 0, (PREFIX_ROWS, 0))
        for block in model.get_submodule("blocks").children():
            x = block(x, is_absent)
        return x[:, PREFIX_ROWS:].reshape(len(x), -1, 4 * x.shape[-1])


class ReluSquared(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.relu().square()


def projector(t: Tower, width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.RMSNorm(4 * t.hidden, PROJECTOR_EPSILON),
        nn.Linear(4 * t.hidden, t.projector, bias=False),
        ReluSquared(),
        nn.Linear(t.projector, width, bias=False),
    )
