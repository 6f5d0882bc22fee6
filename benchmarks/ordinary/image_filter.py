"""A 5x5 Gaussian blur of a uint8 image with clamped edges, then the Sobel gradient's magnitude."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

KERNEL = (np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256).astype(np.float32)


def _inputs(scale: float) -> tuple:
    shape = round(900 * scale**0.5), round(1200 * scale**0.5)
    return (
        np.random.default_rng(6).integers(0, 256, shape, np.uint8),
        np.zeros(shape, np.float32),
        np.zeros(shape, np.float32),
    )


def law_version(scale: float, prepare: Prepare) -> Version:
    photo, soft, out = _inputs(scale)
    pixels = lm.Space((None, None))
    height, width = pixels.shape
    image, smooth, edges = lm.Field(pixels, np.uint8), lm.Field(pixels, np.float32), lm.Field(pixels, np.float32)

    @lm.law(pixels)
    def blur(y, x):
        acc = 0.0
        for a in range(5):
            for b in range(5):
                acc += KERNEL[a, b] * image[min(max(y + a - 2, 0), height - 1), min(max(x + b - 2, 0), width - 1)]
        smooth[y, x] = acc

    @lm.law(pixels[1:-1, 1:-1])
    def sobel(y, x):
        w = smooth[y - 1 : y + 2, x - 1 : x + 2]
        gx = (w[0, 2] + 2 * w[1, 2] + w[2, 2]) - (w[0, 0] + 2 * w[1, 0] + w[2, 0])
        gy = (w[2, 0] + 2 * w[2, 1] + w[2, 2]) - (w[0, 0] + 2 * w[0, 1] + w[0, 2])
        edges[y, x] = np.sqrt(gx * gx + gy * gy)

    return prepare(lm.sequence(blur, sobel), {image: photo, smooth: soft, edges: out}).run, lambda: (out,)


def numba_version(scale: float, parallel: bool) -> Version:
    photo, soft, out = _inputs(scale)
    two = np.float32(2)

    @numba.njit(parallel=parallel)
    def both(image, s, edges):
        h, w = image.shape
        for y in numba.prange(h):
            for x in range(w):
                acc = np.float32(0)
                for a in range(5):
                    for b in range(5):
                        acc += KERNEL[a, b] * np.float32(
                            image[min(max(y + a - 2, 0), h - 1), min(max(x + b - 2, 0), w - 1)]
                        )
                s[y, x] = acc
        for y in numba.prange(1, h - 1):
            for x in range(1, w - 1):
                gx = (s[y - 1, x + 1] + two * s[y, x + 1] + s[y + 1, x + 1]) - (
                    s[y - 1, x - 1] + two * s[y, x - 1] + s[y + 1, x - 1]
                )
                gy = (s[y + 1, x - 1] + two * s[y + 1, x] + s[y + 1, x + 1]) - (
                    s[y - 1, x - 1] + two * s[y - 1, x] + s[y - 1, x + 1]
                )
                edges[y, x] = np.sqrt(gx * gx + gy * gy)

    return lambda: both(photo, soft, out), lambda: (out.copy(),)
