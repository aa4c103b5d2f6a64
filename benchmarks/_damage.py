"""Simulated damage to a healthy scan: destroyed tissue, oedema, and masses that push."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from fibseg.diffusion.orientations import harmonics


@dataclass(frozen=True)
class Mass:
    """A ball that has opened at ``centre``. Its push fades until ``reach`` mm from there."""

    centre: np.ndarray
    radius: float
    reach: float

    def moved(self, places, sign=1):
        """Move tissue outward (sign 1), or back (-1)."""
        rays = places - self.centre
        distance = np.maximum(np.linalg.norm(rays, axis=-1, keepdims=True), 1e-6)
        before, after = ([1e-3, self.reach, 1e3], [self.radius, self.reach, 1e3])[::sign]
        return self.centre + rays / distance * np.interp(distance, before, after)


class Brain:
    """A scan as its files hold it. Each method damages ``data`` in place."""

    def __init__(self, scan: Path):
        image = nib.load(scan)
        self.data, self.affine = image.get_fdata(), image.affine
        self.places = apply_affine(self.affine, np.moveaxis(np.indices(image.shape[:3]), 0, -1))
        self.bvals, self.bvecs = (np.loadtxt(scan.with_name(f"dwi.{e}")) for e in ("bval", "bvec"))
        axes = self.affine[:3, :3] / np.linalg.norm(self.affine[:3, :3], axis=0)
        self.weighted = self.bvals > 50
        flip = [-1 if np.linalg.det(axes) > 0 else 1, 1, 1]
        self.vectors = (self.bvecs.T * flip @ axes.T)[self.weighted]

    def distances(self, centre):
        return np.linalg.norm(self.places - centre, axis=-1)

    def save(self, folder):
        nib.save(nib.Nifti1Image(self.data.astype("f4"), self.affine), Path(folder, "dwi.nii"))
        np.savetxt(Path(folder, "dwi.bval"), self.bvals[None], "%g")
        np.savetxt(Path(folder, "dwi.bvec"), self.bvecs)
        return Path(folder, "dwi.nii")

    def mirror(self):
        flip = np.diag([-1, 1, 1, 1])
        self.affine, self.bvecs = flip @ self.affine, flip[:3, :3] @ self.bvecs

    def flatten(self, where):
        """Leave no direction in these voxels."""
        signal = self.data[where]
        signal[:, self.weighted] = signal[:, self.weighted].mean(axis=1, keepdims=True)
        self.data[where] = signal

    def shuffle(self, where):
        """Leave no direction in these voxels, but an FA above 0, as in a tumour."""
        signal = self.data[where]
        mixed = np.random.default_rng(0).permuted(signal[:, self.weighted], axis=1)
        signal[:, self.weighted] = (mixed + mixed.mean(axis=1, keepdims=True)) / 2
        self.data[where] = signal

    def noise_in(self, where):
        x, y, z = self.vectors.T
        design, signal = np.c_[x * x, y * y, z * z, x * y, x * z, y * z], self.data[where]
        signal = signal[:, self.weighted]
        rest = signal - np.exp(np.log(signal.clip(1)) @ np.linalg.pinv(design).T @ design.T)
        return np.median(np.sqrt((rest**2).sum(axis=1) / (len(design) - 6)))

    def wet(self, water, noise):
        """Replace this share of each voxel by free water, which is twice as bright."""
        bright = 2 * np.median(self.data[water > 0.3][:, ~self.weighted])
        water, random = water[..., None], np.random.default_rng(0)
        lost = random.normal(0, noise, self.data.shape) * np.sqrt(1 - (1 - water) ** 2)
        free = water * bright * np.exp(-self.bvals * 3e-3)
        self.data = np.abs((1 - water) * self.data + free + lost)

    def push(self, mass):
        distances = self.distances(mass.centre)
        near = distances < mass.reach
        origins = mass.moved(self.places[near], -1)
        at, volumes = apply_affine(np.linalg.inv(self.affine), origins).T, self.data.T
        signal = np.stack(
            [ndimage.map_coordinates(v.T, at, order=1, mode="nearest") for v in volumes], axis=1
        )
        # Fibers turn as the tissue stretches, so a gradient g now sees what stretch @ g saw before.
        reach, g = np.maximum(distances[near], 1e-6), self.vectors
        rays = ((self.places[near] - mass.centre) / reach[:, None])[:, None]
        squeeze = np.linalg.norm(origins - mass.centre, axis=1) / reach
        squeeze *= 1 - mass.radius / mass.reach
        turned = g + (squeeze[:, None, None] - 1) * (rays * g).sum(axis=2, keepdims=True) * rays
        order = 4 if len(g) >= 18 else 2
        before = harmonics(g, order)
        fitted = signal[:, self.weighted] @ np.linalg.pinv(before).T
        for column, number in enumerate(np.flatnonzero(self.weighted)):
            change = harmonics(turned[:, column], order) - before[column]
            signal[:, number] += (change * fitted).sum(axis=1)
        self.data[near] = np.maximum(signal, 0)

    def grow_tumour(self, mass, rim):
        """Push the tissue aside, and leave a solid core within a rim of oedema."""
        distances = self.distances(mass.centre)
        noise, core = self.noise_in(distances < 20), distances < mass.radius
        self.push(mass)
        b0 = np.median(self.data[distances < mass.radius + 15][:, ~self.weighted])
        solid = 1.4 * b0 * np.exp(-self.bvals * 1.1e-3)
        grain = np.random.default_rng(1).normal(0, noise, (core.sum(), len(solid)))
        self.data[core] = np.abs(solid + grain)
        self.wet(0.5 * np.clip((mass.radius + rim - distances) / 4, 0, 1) * ~core, noise)
