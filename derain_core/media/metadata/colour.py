"""Colour that a file states by code points (CICP) or by PNG's gamma, as an ICC profile for the other formats."""

import io
import struct
from typing import Any

import numpy as np
from PIL import ImageCms

D65 = (0.3127, 0.329)
SRGB_POINTS = (*D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)  # x and y of white, red, green and blue
PRIMARIES = {
    **dict.fromkeys((1, 2), SRGB_POINTS),  # 2 is unspecified
    5: (*D65, 0.64, 0.33, 0.29, 0.6, 0.15, 0.06),
    **dict.fromkeys((6, 7), (*D65, 0.63, 0.34, 0.31, 0.595, 0.155, 0.07)),
    9: (*D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    12: (*D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
SRGB_GAMMA, SRGB_RED = 2.2, (0.436, 0.2225, 0.014)  # the red as a profile holds it: in XYZ, under D50
GAMMAS = {**dict.fromkeys((1, 2, 4, 6, 13, 14, 15), SRGB_GAMMA), 5: 2.8, 8: 1.0}  # PQ and HLG have none
BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
D50 = np.array([0.9642, 1, 0.8249])

Space = tuple[tuple[float, ...], float]  # chromaticities and gamma


def nclx_profile(primaries: int, transfer: int) -> dict[str, int]:
    """In pillow-heif's form. The matrix and the range are those that our encoders use."""
    codes = {"color_primaries": primaries, "transfer_characteristics": transfer}
    return codes | {"matrix_coefficients": 6, "full_range_flag": 1}


def code_points(metadata: dict[str, Any]) -> tuple[int, int] | None:
    nclx = metadata.get("nclx_profile")
    return (nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else None


def has_other_profile(metadata: dict[str, Any]) -> bool:
    """An ICC profile whose red is not sRGB's. Viewers ignore one that is missing or damaged."""
    try:
        red = ImageCms.ImageCmsProfile(io.BytesIO(metadata.get("icc_profile") or b"")).profile.red_colorant
    except OSError:
        return False
    return red is not None and not np.allclose(red[0], SRGB_RED, atol=0.005)


def stated_space(metadata: dict[str, Any]) -> Space | None:
    """None if no ICC profile can describe it."""
    if codes := code_points(metadata):
        return (PRIMARIES[codes[0]], GAMMAS[codes[1]]) if codes[0] in PRIMARIES and codes[1] in GAMMAS else None
    chunks = metadata.get("png_colour", {})
    points = tuple(np.frombuffer(chunks.get(b"cHRM", b""), ">u4") / 1e5)
    gamma = int.from_bytes(chunks.get(b"gAMA", b""))
    if b"sRGB" in chunks:
        return SRGB_POINTS, SRGB_GAMMA
    return points if len(points) == 8 and all(points[1::2]) else SRGB_POINTS, 1e5 / gamma if gamma else SRGB_GAMMA


def icc_profile(space: Space) -> bytes | None:
    """Little CMS's sRGB profile with the colourants and the curve replaced. None for sRGB, which needs no profile."""
    points, gamma = space
    srgb_curve = abs(gamma - SRGB_GAMMA) < 0.01
    if srgb_curve and np.allclose(points, SRGB_POINTS, atol=0.001):
        return None
    x, y = np.reshape(points, (4, 2)).T
    xyz = np.array([x, y, 1 - x - y]) / y
    white, primaries = xyz[:, 0], xyz[:, 1:]
    to_d50 = np.linalg.inv(BRADFORD) @ np.diag(BRADFORD @ D50 / (BRADFORD @ white)) @ BRADFORD
    red, green, blue = (to_d50 @ primaries * np.linalg.solve(primaries, white)).T
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    changes = [(b"rXYZ", 8, red), (b"gXYZ", 8, green), (b"bXYZ", 8, blue), (b"chrm", 12, points[2:])]
    for tag, skip, values in changes + ([] if srgb_curve else [(b"rTRC", 12, (gamma, 1, 0, 0, 0))]):  # one shared curve
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(f">{len(values)}i", profile, offset + skip, *(round(value * 65536) for value in values))
    return bytes(profile).replace("sRGB built-in".encode("utf-16-be"), "Source colour".encode("utf-16-be"))
