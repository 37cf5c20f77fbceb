"""Seeded pictures and clips, as the parts of an OpenAI chat message."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

Json = dict[str, Any]


def picture(seed: int, width: int = 96, height: int = 64, kind: str = "PNG") -> bytes:
    """A smooth field of colours, which compresses about as a photograph does."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 8 + 1, width // 8 + 1, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(coarse).resize((width, height), Image.Resampling.BILINEAR).save(file, kind)
    return file.getvalue()


def data_url(*files: bytes, media_type: str = "image/png") -> str:
    return f"data:{media_type};base64," + ",".join(base64.b64encode(file).decode() for file in files)


def image(file: bytes | str) -> Json:
    """From a file's bytes, or a URL."""
    return {"type": "image_url", "image_url": {"url": file if isinstance(file, str) else data_url(file)}}


def video(url: str) -> Json:
    return {"type": "video_url", "video_url": {"url": url}}


def frames(seed: int, count: int, width: int = 96, height: int = 64) -> Json:
    """A video as a list of JPEG frames, which needs no ffmpeg."""
    files = [picture(1000 * seed + index, width, height, "JPEG") for index in range(count)]
    return video(data_url(*files, media_type="video/jpeg"))


def user(*parts: Json | str) -> Json:
    content = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"role": "user", "content": content}


def pdf(*pages: str) -> bytes:
    """With one line of text on each page."""
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    for text in pages:
        drawn = f"BT /F 12 Tf 20 100 Td ({text}) Tj ET"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 200]{font}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(drawn)}>>\nstream\n{drawn}\nendstream")
    file, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    return f"{file}{table}trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(file)}\n%%EOF\n".encode()
