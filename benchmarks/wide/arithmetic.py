"""Kernels whose speed depends on their types of number, and on mathematical functions."""

import math

import numpy as np

import polykern as pk
from benchmarks.wide.workload import (
    Call,
    Kind,
    floats,
    from_bfloat16,
    from_float16,
    octets,
    prange,
    signed,
    to_bfloat16,
    workload,
    zeros,
)


@pk.kernel
def audio_mix(voice, music, voice_gain, music_gain, out):
    i = pk.global_id()
    mixed = (int(voice[i]) * voice_gain + int(music[i]) * music_gain) >> 8
    out[i] = min(max(mixed, -32768), 32767)


@workload(Kind.NARROW, audio_mix, (150, 50_000, 6_000_000))
def audio_mix_input(rng, n):
    voice, music = rng.integers(-(2**15), 2**15, (2, n), np.int16)
    return Call(voice, music, 230, 120, zeros(n, dtype=np.int16), ndrange=n)


@pk.kernel
def byte_sobel(image, edges):
    y, x = pk.global_id()
    height, width = image.shape
    if y == 0 or x == 0 or y == height - 1 or x == width - 1:
        return
    left = int(image[y - 1, x - 1]) + 2 * int(image[y, x - 1]) + int(image[y + 1, x - 1])
    right = int(image[y - 1, x + 1]) + 2 * int(image[y, x + 1]) + int(image[y + 1, x + 1])
    above = int(image[y - 1, x - 1]) + 2 * int(image[y - 1, x]) + int(image[y - 1, x + 1])
    below = int(image[y + 1, x - 1]) + 2 * int(image[y + 1, x]) + int(image[y + 1, x + 1])
    edges[y, x] = min(abs(right - left) + abs(below - above), 255)


@workload(Kind.NARROW, byte_sobel, (21, 200, 2200))
def byte_sobel_input(rng, n):
    return Call(octets(rng, n, n) >> 1, zeros(n, n, dtype=np.uint8), ndrange=(n, n))


@pk.kernel
def bfloat_residual(x, update, scale, out):
    i = pk.global_id()
    out[i] = max(np.float32(x[i]) + scale * np.float32(update[i]), 0.0)


def bfloat_residual_loop(x, update, scale, out):
    for i in prange(len(x)):
        out[i] = to_bfloat16(max(from_bfloat16(x[i]) + scale * from_bfloat16(update[i]), 0.0))


@workload(
    Kind.HALVES,
    bfloat_residual,
    (150, 50_000, 5_000_000),
    loop=bfloat_residual_loop,
    rtol=2**-7,
    atol=1e-6,
)
def bfloat_residual_input(rng, n):
    x, update = signed(rng, 2, n).astype(pk.bfloat16)
    return Call(x, update, 0.3, zeros(n, dtype=pk.bfloat16), ndrange=n)


@pk.kernel
def half_scores(embeddings, query, scores):
    i = pk.global_id()
    total = 0.0
    for k in range(len(query)):
        total += np.float32(embeddings[i, k]) * query[k]
    scores[i] = total


def half_scores_loop(embeddings, query, scores):
    for i in prange(len(embeddings)):
        total = 0.0
        for k in range(len(query)):
            total += from_float16(embeddings[i, k]) * query[k]
        scores[i] = total


@workload(Kind.HALVES, half_scores, (35, 600, 40_000), loop=half_scores_loop, atol=1e-4)
def half_scores_input(rng, n):
    return Call(signed(rng, n, 128).astype(np.float16), signed(rng, 128), zeros(n), ndrange=n)


@pk.kernel
def crc32(packets, table, out):
    i = pk.global_id()
    crc = np.uint32(0xFFFFFFFF)
    for k in range(packets.shape[1]):
        crc = np.uint32(table[(crc ^ packets[i, k]) & 0xFF] ^ (crc >> 8))
    out[i] = ~crc


@workload(Kind.HASHING, crc32, (70, 1000, 80_000))
def crc32_input(rng, n):
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = (table >> 1) ^ (table & 1) * 0xEDB88320
    return Call(octets(rng, n, 60), table, zeros(n, dtype=np.uint32), ndrange=n)


@pk.kernel
def kmer_hash(bases, k, hashes):
    i = pk.global_id()
    code = np.uint64(0)
    for j in range(k):
        code = code << np.uint64(2) | np.uint64(bases[i + j])
    code = (code ^ code >> np.uint64(33)) * np.uint64(0xFF51AFD7ED558CCD)
    code = (code ^ code >> np.uint64(33)) * np.uint64(0xC4CEB9FE1A85EC53)
    hashes[i] = code ^ code >> np.uint64(33)


@workload(Kind.HASHING, kmer_hash, (150, 8000, 800_000))
def kmer_hash_input(rng, n):
    return Call(octets(rng, n + 20) & 3, 21, zeros(n, dtype=np.uint64), ndrange=n)


@pk.kernel
def gamma_correction(linear, gamma, out):
    i = pk.global_id()
    v = linear[i]
    out[i] = 12.92 * v if v <= 0.0031308 else 1.055 * v ** (1.0 / gamma) - 0.055


@workload(Kind.SINGLES, gamma_correction, (150, 15_000, 1_500_000), atol=1e-4)
def gamma_correction_input(rng, n):
    return Call(floats(rng, n), 2.4, zeros(n), ndrange=n)


@pk.kernel
def logistic_loss(scores, labels, out):
    i = pk.global_id()
    margin = labels[i] * scores[i]
    out[0, i] = math.log1p(math.exp(-margin))
    out[1, i] = -labels[i] / (1.0 + math.exp(margin))


@workload(Kind.SINGLES, logistic_loss, (150, 8000, 800_000), rtol=1e-4)
def logistic_loss_input(rng, n):
    return Call(6 * signed(rng, n), np.sign(signed(rng, n)), zeros(2, n), ndrange=n)


@pk.kernel
def great_circle(latitude, longitude, home_latitude, home_longitude, kilometres):
    i = pk.global_id()
    across = math.sin(0.5 * (longitude[i] - home_longitude)) ** 2
    along = math.sin(0.5 * (latitude[i] - home_latitude)) ** 2
    a = along + math.cos(latitude[i]) * math.cos(home_latitude) * across
    kilometres[i] = 2.0 * 6371.0 * math.atan2(math.sqrt(a), math.sqrt(1.0 - a))


@workload(Kind.DOUBLES, great_circle, (150, 2500, 250_000), rtol=1e-10)
def great_circle_input(rng, n):
    latitude, longitude = rng.uniform(-1.5, 1.5, n), rng.uniform(-math.pi, math.pi, n)
    return Call(latitude, longitude, 0.9, -0.1, np.zeros(n), ndrange=n)


@pk.kernel
def kepler(mean_anomaly, eccentricity, anomaly):
    i = pk.global_id()
    mean, e = mean_anomaly[i], eccentricity[i]
    guess = mean
    for _ in range(20):
        step = (guess - e * math.sin(guess) - mean) / (1.0 - e * math.cos(guess))
        guess -= step
        if abs(step) < 1e-12:
            break
    anomaly[i] = guess


@workload(Kind.DOUBLES, kepler, (150, 1200, 120_000), atol=1e-10)
def kepler_input(rng, n):
    return Call(rng.uniform(0, math.tau, n), rng.uniform(0, 0.8, n), np.zeros(n), ndrange=n)
