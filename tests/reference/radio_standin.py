"""Writes a RADIO stand-in: an embedding model in either config form, or an Omni checkpoint with its tower alone.

PYTHONPATH=tests python tests/reference/radio_standin.py KIND DIR
"""

import argparse
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from reference import configs, standin
from reference.configs import Json
from reference.geometry import FULL, FULL_SUPER, TOY, TOY_SUPER, Geometry, Tower
from reference.radio_layout import TowerLayout


@dataclass(frozen=True)
class Standalone:
    tower: Tower
    legacy_name: str | None = None  # the hub's form of config, with this for args.model; otherwise transformers'


_TOY = Tower(hidden=160, layers=2, heads=2, max_image=128, projector=192, min_patches=16, video_patches=24)
_SAVED_SCALES = ("layer_scale1.lambda1", "layer_scale2.lambda1")
_V3 = Tower(
    hidden=192,
    layers=2,
    heads=3,
    max_image=128,
    class_rows=4,
    registers=4,
    summary_rows=(0, 1, 3),
    layer_scales=("ls1.grandma", "ls2.grandma"),
    stored="F32",
)

KINDS: dict[str, Geometry | Standalone] = {
    "toy-bolt-tower": replace(TOY, tower=_TOY),
    "toy-super-tower": replace(TOY_SUPER, tower=_TOY),
    "toy-radio": Standalone(replace(_TOY, hidden=144, mlp=536, layer_scales=_SAVED_SCALES, stored="F32")),
    "toy-radio-legacy": Standalone(_V3, "vit_tiny_patch16_224"),
    "bolt-tower": FULL,
    "super-tower": FULL_SUPER,
    "radio-h": Standalone(Tower(stored="F32"), "vit_huge_patch16_224"),
    "radio-so400m": Standalone(Tower(hidden=1152, layers=27, mlp=4304, stored="F32"), "vit_so400m_patch16_224"),
}


def _legacy_config(tower: Tower, name: str) -> Json:
    teachers = [{"name": f"teacher-{row}", "use_summary": row in tower.summary_rows} for row in range(tower.class_rows)]
    return {
        "architectures": ["RADIOModel"],
        "patch_size": 16,
        "max_resolution": 2048,
        "preferred_resolution": [512, 512],
        "feature_normalizer_config": None,
        "vitdet_window_size": None,
        "args": {
            "model": name,
            "model_norm": False,
            "cpe_max_size": tower.max_image,
            "cls_token_per_teacher": True,
            "register_multiple": tower.class_rows + tower.registers,
            "teachers": teachers,
        },
    }


def write(kind: str | Geometry | Standalone, folder: Path, seed: int = 0) -> Path:
    """Writes a model, or the one that KINDS has under that name, and returns `folder`."""
    model = KINDS[kind] if isinstance(kind, str) else kind
    assert model.tower
    rng = np.random.default_rng(seed)
    if isinstance(model, Standalone):
        layout = TowerLayout(model.tower, rng)
        name = model.legacy_name
        files = {"config.json": _legacy_config(model.tower, name) if name else configs.radio_config(model.tower)}
    else:
        layout = TowerLayout(model.tower, rng, "vision_model.")
        layout.add_projector(model.hidden, model.embedding_rms, model.mtp)
        files = {"config.json": configs.omni_config(model), **configs.processor_files(model.tower)}
    folder.mkdir(parents=True, exist_ok=True)
    standin.write_tensors(folder / "model.safetensors", layout.tensors(), rng)
    for file, content in files.items():
        (folder / file).write_text(json.dumps(content))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes seeded random weights in a RADIO checkpoint's layout.")
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    write(arguments.kind, arguments.folder)


if __name__ == "__main__":
    main()
