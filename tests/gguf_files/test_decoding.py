"""Each type's values, bit for bit against the `gguf` package. The C++ tests hold the kernels to this decoding."""

import numpy as np
import pytest

from reference import gguf_blocks, gguf_tiny, gguf_writer
from reference.probe import Script, Window


def embed(build_dir, folder, table, tokens):
    (file,) = gguf_writer.write(
        folder / "tiny.gguf", gguf_tiny.metadata(), gguf_tiny.tensors() | {"token_embd.weight": table}
    )
    script = Script(lanes=1, context=1280)
    stream = script.open(0)
    for first in range(0, len(tokens), 32):
        script.round(Window(stream, tokens[first : first + 32]))
    return script.run(build_dir, file, "cpu", trace=True).trace(stream)


@pytest.mark.parametrize("ggml_type", [*gguf_blocks.TYPES, "NVFP4 with any scale"])
def test_embeddings_decode_as_the_package_says(build_dir, tmp_path, ggml_type):
    rng = np.random.default_rng(0)
    table = gguf_blocks.like(gguf_tiny.tensors()["token_embd.weight"].values(), ggml_type.split()[0], rng)
    if ggml_type not in gguf_blocks.TYPES:
        table = gguf_blocks.Stored("NVFP4", rng.integers(0, 256, table.data.shape, np.uint8))
    # Enough runs to meet every entry of the largest codebook.
    tokens = [*range(511), gguf_tiny.GEOMETRY.vocab - 1]
    trace = embed(build_dir, tmp_path, table, tokens)
    np.testing.assert_array_equal(trace.outputs[0], table.values()[tokens])

    # The head is tied. Its product and the norm before it are each a float32 sum over a row.
    values = table.values().astype(np.float64)
    normed = values[tokens] / np.sqrt(np.square(values[tokens]).mean(1, keepdims=True) + 1e-5)
    bound = 2 * gguf_tiny.GEOMETRY.hidden * 2.0**-24 * (np.abs(normed) @ np.abs(values).T)
    np.testing.assert_array_less(np.abs(trace.logits - normed @ values.T), bound)
