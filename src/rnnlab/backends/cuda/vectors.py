"""Triton helpers for hidden vectors, tuples of them, and their products with register-resident weights.

A vector of BLOCK units has the shape (BLOCK / CHUNK, CHUNK). A product can then broadcast it without a reshape, whose
layout Triton would propagate to the weights.
"""

import triton
import triton.language as tl

_IS_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit
def get_units(COUNT: tl.constexpr, CHUNK: tl.constexpr):
    """Return the indices of `COUNT` units in the shape of a vector."""
    return tl.arange(0, COUNT // CHUNK)[:, None] * CHUNK + tl.arange(0, CHUNK)[None, :]


@triton.jit
def create_zeros(COUNT: tl.constexpr, mask):
    """Return `COUNT` zero vectors of the shape of `mask`."""
    vectors = ()
    for _ in tl.static_range(COUNT):
        vectors += (tl.zeros(mask.shape, tl.float32),)
    return vectors


@triton.jit
def add_vectors(vectors, addends, FIRST: tl.constexpr):
    """Return `vectors` with `addends` added to its elements from index `FIRST` on."""
    result = ()
    for index in tl.static_range(len(vectors)):
        if index >= FIRST and index < FIRST + len(addends):
            result += (vectors[index] + addends[index - FIRST],)
        else:
            result += (vectors[index],)
    return result


@triton.jit
def load_vectors(pointer, stride, mask, COUNT: tl.constexpr):
    """Load `COUNT` vectors that are `stride` elements apart, with zeros where `mask` is false."""
    vectors = ()
    for index in tl.static_range(COUNT):
        vectors += (tl.load(pointer + index * stride, mask, 0.0),)
    return vectors


@triton.jit
def store_vectors(pointer, stride, vectors, mask):
    """Store `vectors` from the threads that hold them; `tl.store` would permute each through shared memory first."""
    for index in tl.static_range(len(vectors)):
        if _IS_INTERPRETED:
            tl.store(pointer + index * stride, vectors[index], mask)
        else:
            tl.inline_asm_elementwise(
                "{ .reg .pred valid; setp.ne.b32 valid, $3, 0; @valid st.global.b32 [$1], $2; mov.b32 $0, 0; }",
                "=r,l,r,r",
                [(pointer + index * stride).to(tl.int64), vectors[index], mask.to(tl.int32)],
                tl.int32,
                is_pure=False,
                pack=1,
            )


@triton.jit
def load_tiles(weights, COUNT: tl.constexpr, BLOCK: tl.constexpr, CHUNK: tl.constexpr):
    """Load this direction's `COUNT` matrices. A tile's outer axes index the column, and its inner axes the row."""
    unit = get_units(BLOCK, CHUNK)
    element = unit[None, :, :, None] * BLOCK + unit[:, None, None, :]
    tiles = ()
    for index in tl.static_range(COUNT):
        offset = (tl.program_id(1) * COUNT + index) * BLOCK * BLOCK + element
        # Triton assigns threads to axes by descending contiguity, and vectorizes only the first of them. These values
        # leave axis 0 within a thread, so that most of a product's sum needs no communication.
        tiles += (tl.load(weights + tl.max_contiguous(offset, [1, 2, 4, CHUNK])),)
    return tiles


@triton.jit
def multiply_tiles(tiles, FIRST: tl.constexpr, vectors, mask):
    """Return the sum of `tiles[FIRST + k] @ vectors[k]` over k."""
    partial_sums = tl.sum(tiles[FIRST] * tl.where(mask, vectors[0], 0.0)[:, None, None, :], 0)
    for index in tl.static_range(1, len(vectors)):
        partial_sums += tl.sum(tiles[FIRST + index] * tl.where(mask, vectors[index], 0.0)[:, None, None, :], 0)
    return tl.sum(partial_sums, 2)
