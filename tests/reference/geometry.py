"""The kinds of Nemotron-H stand-in. Vary one with `dataclasses.replace`."""

from dataclasses import dataclass, replace
from typing import Any

BLOCK_TYPES = {"M": "mamba", "E": "moe", "*": "attention", "-": "mlp"}


@dataclass(frozen=True)
class Tower:
    """The vision tower and its projector."""

    hidden: int = 1280
    layers: int = 32
    heads: int = 16
    max_image: int = 2048
    projector: int = 20480
    mlp: int | None = None  # four times `hidden` unless given
    class_rows: int = 3
    registers: int = 7
    summary_rows: tuple[int, ...] = (0, 1)
    layer_scales: tuple[str, ...] = ()  # their names in a block
    stored: str = "BF16"
    min_patches: int = 1024
    max_patches: int = 13312
    video_patches: int = 1024

    @property
    def mlp_width(self) -> int:
        return self.mlp or 4 * self.hidden


@dataclass(frozen=True)
class Pack:
    """How a published checkpoint stores each kind of matrix."""

    mamba: str = "BF16"
    attention: str = "BF16"
    router: str = "BF16"
    latent: str = "BF16"
    mlp: str = "BF16"  # routed, shared and dense
    head: str = "BF16"
    mtp_mlp: str = "BF16"  # the MTP head's other matrices are always BF16
    plain_before_attention: bool = False  # the Mamba block before each attention stays BF16
    calibrated: bool = False  # there are scales for quantized activations and a quantized KV cache


PLAIN = Pack()
BOLT_PACK = Pack(mamba="NVFP4", attention="Q8_0", latent="Q8_0", mlp="IQ2_XXS", head="Q8_0")
SUPER_PACK = Pack(mamba="FP8", attention="FP8", mlp="NVFP4", head="FP8", mtp_mlp="NVFP4", calibrated=True)
LIGHTNING_PACK = Pack(mamba="FP8", mlp="NVFP4", head="NVFP4")
NANO_PACK = Pack(mamba="NVFP4", router="F32", mlp="NVFP4", plain_before_attention=True, calibrated=True)


@dataclass(frozen=True)
class Geometry:
    """A stand-in's sizes and scales. The default sizes are the published Bolt's."""

    pattern: str  # a letter of BLOCK_TYPES for each block
    experts: tuple[tuple[int, int], ...]  # (count, width) for each MoE block
    shards: int
    omni: bool = True  # the text model lies inside nemotron_h_omni
    puzzle: bool = True  # nemotron_h_puzzle, as Bolt is; otherwise nemotron_h, whose MoE blocks are all alike
    pattern_string: bool = False  # the config has hybrid_override_pattern in place of layers_block_type
    quantized: bool = True  # as `pack` says; otherwise all BF16
    pack: Pack = BOLT_PACK
    mtp: bool = False  # there is an MTP head: an attention block, and an MoE block like the model's last
    tower: Tower | None = None
    vocab: int = 131072
    context: int = 262144
    hidden: int = 4096
    mamba_heads: int = 128
    mamba_head_dim: int = 64
    mamba_groups: int = 8
    state_size: int = 128
    conv_kernel: int = 4
    heads: int = 32
    kv_heads: int = 2
    head_dim: int = 128
    top_k: int = 9
    expert_groups: int = 1
    kept_groups: int = 1
    routed_scale: float = 5.0
    latent: int | None = 1024
    shared_width: int = 5376
    mlp_width: int = 2688

    embedding_rms: float = 1.0
    mixer_share: float = 0.7  # the RMS of what one block adds, over the embedding's
    bias_spread: float = 0.05  # between a layer's least and greatest correction bias
    words_only: bool = False  # the head all but never picks an added token or a lone byte

    def experts_by_block(self) -> dict[int, tuple[int, int]]:
        blocks = [index for index, letter in enumerate(self.pattern) if letter == "E"]
        return dict(zip(blocks, self.experts, strict=True))

    @property
    def has_q8_0(self) -> bool:
        return self.quantized and "Q8_0" in vars(self.pack).values()


TOY = Geometry(
    pattern="MEM*EME",
    experts=((16, 256), (24, 512), (20, 256)),
    shards=3,
    tower=Tower(hidden=64, layers=1, heads=1, max_image=64, projector=64, min_patches=16, video_patches=64),
    vocab=2048,
    context=16384,
    hidden=256,
    mamba_heads=8,
    mamba_groups=2,
    heads=4,
    top_k=4,
    latent=256,
    shared_width=512,
    bias_spread=0.1,
)

# No width is a multiple of 128, and the embeddings are small enough for the norm's epsilon to count.
TOY_BARE = Geometry(
    pattern="M*E-ME*",
    experts=((12, 88), (20, 104)),
    shards=2,
    omni=False,
    quantized=False,
    vocab=1499,
    context=16384,
    hidden=168,
    mamba_heads=9,
    mamba_head_dim=24,
    mamba_groups=3,
    state_size=80,
    conv_kernel=3,
    heads=3,
    kv_heads=1,
    head_dim=64,
    top_k=3,
    expert_groups=4,
    kept_groups=2,
    routed_scale=2.5,
    latent=72,
    shared_width=136,
    mlp_width=232,
    embedding_rms=0.02,
    bias_spread=0.1,
)

FIVE_BLOCK = Geometry(pattern="MEM*E", experts=((240, 1536), (304, 2304)), shards=4)

# fmt: off
_BOLT_EXPERTS = (
    (240, 2048), (240, 1536), (240, 2048), (304, 2304), (240, 2304), (240, 2048), (240, 2048), (304, 2304),
    (304, 2048), (432, 2560), (432, 2304), (240, 2048), (432, 2304), (304, 2560), (304, 2304), (432, 2304),
    (368, 2304), (368, 2048), (368, 2304), (432, 2560), (368, 2560), (496, 2560), (432, 2560), (240, 2304),
    (368, 2304), (368, 2560), (304, 2048), (240, 2304), (240, 2304), (240, 2048), (240, 2048), (368, 2048),
    (368, 2304), (432, 2304), (432, 2560), (496, 2560), (432, 2560), (432, 2560), (496, 2560), (368, 2560),
)
# fmt: on

# Squared ReLU and SiLU have positive means, so each random block adds a little of one fixed direction to every
# row, and a router that sees much of it favours the same experts for all. Here the 88 blocks together add a
# fifth of the embedding's variance: little enough for routing to spread, and enough for the context to keep
# greedy streams out of loops. The large embeddings keep the small blocks' fp16 scales out of the subnormals.
FULL = Geometry(
    pattern="MEMEMEM*EMEMEMEM*EMEMEMEM*EMEMEMEMEM*EMEMEMEMEM*EMEMEMEMEM*EMEMEMEMEM*EMEMEMEM*EMEMEMEME",
    experts=_BOLT_EXPERTS,
    shards=90,
    tower=Tower(),
    embedding_rms=16.0,
    mixer_share=0.05,
    bias_spread=0.015,
    words_only=True,
)

TOY_SUPER = replace(TOY, experts=((64, 208),) * 3, top_k=22, latent=128, puzzle=False, pack=SUPER_PACK, mtp=True)

# In the next three, as in their models, hidden and expert widths are no multiple of 128 and there is no latent space.
TOY_LIGHTNING = Geometry(
    pattern="MEM*EME",
    experts=((16, 176),) * 3,
    shards=2,
    omni=False,
    puzzle=False,
    pattern_string=True,
    pack=LIGHTNING_PACK,
    mtp=True,
    vocab=2048,
    context=16384,
    hidden=336,
    mamba_heads=8,
    mamba_groups=2,
    heads=4,
    top_k=6,
    routed_scale=2.5,
    latent=None,
    shared_width=464,
    bias_spread=0.1,
)
TOY_NANO_MOE = replace(TOY_LIGHTNING, pack=NANO_PACK, mtp=False)
TOY_NANO = replace(
    TOY_NANO_MOE,
    pattern="M-MM*-M-",
    experts=(),
    quantized=False,
    hidden=392,
    mamba_heads=6,
    mamba_head_dim=80,
    heads=5,
    kv_heads=1,
    mlp_width=784,
)

_AS_SUPER: dict[str, Any] = {"puzzle": False, "pack": SUPER_PACK, "mtp": True, "top_k": 22, "context": 1048576}
# One MoE block, since the oracle holds its experts in float32: 11 GB.
FIVE_BLOCK_SUPER = replace(FIVE_BLOCK, pattern="M*EM*", experts=((512, 2688),), **_AS_SUPER)
FULL_SUPER = replace(FULL, experts=((512, 2688),) * 40, shards=88, **_AS_SUPER)

NANO_4B = replace(
    FULL,
    pattern="M-M-M-MM-M-M*-M-M*-M-M-M*-M-M-MM*-MMM-M-M-",
    experts=(),
    shards=2,
    omni=False,
    puzzle=False,
    pattern_string=True,
    quantized=False,
    tower=None,
    hidden=3136,
    mamba_heads=96,
    mamba_head_dim=80,
    heads=40,
    kv_heads=8,
    mlp_width=12544,
)

KINDS = {
    "toy": TOY,
    "toy-bare": TOY_BARE,
    "toy-odd-heads": replace(TOY_BARE, head_dim=40),  # CUDA has no attention kernel for it
    "five-block": FIVE_BLOCK,
    "five-block-lean": replace(FIVE_BLOCK, experts=((12, 1536), (16, 2304)), vocab=2048),  # light enough for a CPU
    "full": FULL,
    "toy-super": TOY_SUPER,
    "toy-lightning": TOY_LIGHTNING,
    "toy-nano-moe": TOY_NANO_MOE,
    "toy-nano": TOY_NANO,
    "five-block-super": FIVE_BLOCK_SUPER,
    "five-block-super-lean": replace(FIVE_BLOCK_SUPER, experts=((24, 2688),), vocab=2048, mtp=False),
    "full-super": FULL_SUPER,
}
