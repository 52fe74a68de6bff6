"""Rebuild outlines.json: uv run --with ggseg==0.1 data/brain/build.py"""

import json
import re
from importlib.resources import files
from pathlib import Path

import contourpy
import numpy as np
from matplotlib.path import Path as Curve
from scipy import ndimage

SOURCE = files("ggseg") / "data"
GRID = np.stack(np.meshgrid(np.arange(1600), np.arange(560)), axis=-1)  # the right hemisphere's
WIDTH, HEIGHT = 1000, 740  # of the box that each view is centred in
# Parcels that the source lacks, or shows as slivers, start from these strokes.
STROKES = {
    "lateral": {
        "temporalpole": [(440, 492), (466, 478)],
        "frontalpole": [(698, 300), (692, 335)],
    },
    "medial": {
        "temporalpole": [(1085, 460), (1115, 485)],
        "frontalpole": [(814, 345), (820, 385)],
        "entorhinal": [(1140, 462), (1205, 452)],
        "parahippocampal": [(1240, 412), (1295, 362)],
        "fusiform": [(1240, 460), (1345, 420)],
    },
}
RENAMED = {
    "Left-Caudate": "Right-Caudate",  # the source has each on the other's side
    "Right-Caudate": "Left-Caudate",
    "Left-Thalamus": "Left-Thalamus-Proper",
    "Right-Thalamus": "Right-Thalamus-Proper",
    "Coronal": "",
    "Sagittal": "",
}


def polygons(atlas: str, name: str) -> list[np.ndarray]:
    """A file's closed Bézier curves, as points."""
    found = []
    for piece in (SOURCE / atlas / name).read_text().split("M")[1:]:
        points = np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", piece), float)
        found += Curve(points, [Curve.MOVETO] + [Curve.CURVE4] * (len(points) - 1)).to_polygons()
    return found


def filled(name: str) -> np.ndarray:
    inside = [
        Curve(points).contains_points(GRID.reshape(-1, 2))
        for points in polygons("dk", f"{name}_right")
    ]
    return np.any(inside, axis=0).reshape(GRID.shape[:2])


def cortex(view: str) -> list[tuple[str, np.ndarray]]:
    """The right hemisphere's parcels, grown until they meet."""
    whole = filled(view)
    names = sorted(path.name[:-6] for path in (SOURCE / "dk").iterdir() if "_right" in path.name)
    seeds = {name: filled(name) & whole for name in names if name not in STROKES}
    wall = seeds.pop("NA") | seeds.pop("corpuscallosum")
    seeds[""] = wall & np.roll(ndimage.binary_closing(wall, iterations=12), -55, axis=0)
    for name, ends in STROKES[view].items():
        x, y = np.linspace(*ends, 200).round().astype(int).T
        seeds[name] = np.zeros_like(whole)
        seeds[name][y, x] = True
    seeds = {name: seed for name, seed in seeds.items() if seed.any()}
    nearest = np.argmin([ndimage.distance_transform_edt(~seed) for seed in seeds.values()], axis=0)
    parts = []
    for index, name in enumerate(seeds):
        smooth = ndimage.gaussian_filter(((nearest == index) & whole).astype(float), 2)
        lines = contourpy.contour_generator(z=np.pad(smooth, 1)).lines(0.5)
        parts += [(name, line) for line in lines if len(line) > 40]
    return parts


def slice_of(view: str) -> list[tuple[str, np.ndarray]]:
    names = sorted(path.name for path in (SOURCE / "aseg").iterdir())
    names = [
        name for name in names if name.startswith(("Left", "Right", "Cor")) == (view == "coronal")
    ]
    names.sort(key=lambda name: name.lower() != view)  # the background first
    return [
        (RENAMED.get(name, name), points) for name in names for points in polygons("aseg", name)
    ]


def thinned(points: np.ndarray) -> np.ndarray:
    """Douglas and Peucker's simplification, to within 2 units."""
    chord, offsets = points[-1] - points[0], points - points[0]
    length = np.hypot(*chord)
    gaps = np.abs(offsets @ [chord[1], -chord[0]]) / length if length else np.hypot(*offsets.T)
    if gaps.max() <= 2:
        return points[[0, -1]]
    far = gaps.argmax()
    return np.vstack([thinned(points[: far + 1])[:-1], thinned(points[far:])])


def regions(name: str) -> list[str]:
    """Those that an outline shows: none for the background, and both sides of the cerebellum."""
    if name.startswith("Cerebellum"):
        return [f"Left-{name}", f"Right-{name}"]
    return [name] if name else []


def boxed(parts: list[tuple[str, np.ndarray]]) -> list[list]:
    every = np.vstack([points for _, points in parts])
    centre = (every.min(axis=0) + every.max(axis=0)) / 2
    scale = 0.94 * min([WIDTH, HEIGHT] / np.ptp(every, axis=0))
    return [
        [regions(name), thinned((points - centre) * scale).round().astype(int).ravel().tolist()]
        for name, points in parts
    ]


if __name__ == "__main__":
    views = {}
    for view in STROKES:
        parts = cortex(view)
        for side, flip in {"Left": (-1, 1), "Right": (1, 1)}.items():
            sided = [(name and f"{side}-{name}", points * flip) for name, points in parts]
            views[f"{side.lower()} {view}"] = boxed(sided)
    views |= {view: boxed(slice_of(view)) for view in ("coronal", "sagittal")}
    text = json.dumps(views, separators=(",", ":")).replace("],[[", "],\n[[")
    Path(__file__).with_name("outlines.json").write_text(text + "\n")
