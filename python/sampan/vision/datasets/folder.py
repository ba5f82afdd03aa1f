"""Datasets of the files under a folder. Files and folders whose names start with a dot are left out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sampan.io import Dataset
from sampan.utils.archive import PathLike
from sampan.vision.datasets._base import Transform
from sampan.vision.image import get_image_backend, image_load

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def default_loader(path: str) -> Any:
    """The image in RGB, as an array if the image backend is "cv2", and otherwise from PIL."""
    if get_image_backend() == "cv2":
        return np.ascontiguousarray(image_load(path, "cv2")[..., ::-1])
    with image_load(path, "pil") as image:
        return image.convert("RGB")


def _visible(folder: str) -> list[os.DirEntry[str]]:
    return sorted((entry for entry in os.scandir(folder) if not entry.name.startswith(".")), key=lambda x: x.name)


def _walk(folder: str, above: tuple[str, ...] = ()) -> Iterator[tuple[str, list[str]]]:
    if (real := os.path.realpath(folder)) not in above:  # a link may lead back up
        entries = _visible(folder)
        yield folder, [entry.path for entry in entries if not entry.is_dir()]
        for entry in filter(os.DirEntry.is_dir, entries):
            yield from _walk(entry.path, (*above, real))


class _Folder(Dataset):
    samples: list[Any]

    def __init__(
        self,
        root: PathLike,
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.loader, self.transform = root, loader or default_loader, transform
        self.extensions = IMG_EXTENSIONS if extensions is None else extensions
        endings = tuple(map(str.lower, [self.extensions] if isinstance(self.extensions, str) else self.extensions))
        if is_valid_file is not None and extensions is None:
            endings = ("",)

        def find(folder: str) -> list[str]:
            paths = [path for _, files in sorted(_walk(folder)) for path in files if path.lower().endswith(endings)]
            return list(filter(is_valid_file, paths))

        self.samples = self._collect(os.path.expanduser(root), find)
        if not self.samples:
            wanted = "pass is_valid_file" if is_valid_file else f"end in {', '.join(endings)}"
            where = f"the subfolders of {root}" if isinstance(self, DatasetFolder) else root
            raise RuntimeError(f"{type(self).__name__}: no files in {where} {wanted}")

    def _collect(self, root: str, find: Callable[[str], list[str]]) -> list[Any]:
        return find(root)

    def _load(self, path: str) -> Any:
        sample = self.loader(path)
        return sample if self.transform is None else self.transform(sample)

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(_Folder):
    """Gives [sample] for each file anywhere under `root` that has one of `extensions` and passes `is_valid_file`."""

    def __getitem__(self, index: int) -> list[Any]:
        return [self._load(self.samples[index])]


class DatasetFolder(_Folder):
    """As `ImageFolder`, but gives (sample, class). The subfolders of `root` are the classes, numbered in name order."""

    def _find_classes(self, dir: str) -> tuple[list[str], dict[str, int]]:
        classes = [entry.name for entry in _visible(dir) if entry.is_dir()]
        return classes, {name: number for number, name in enumerate(classes)}

    def _collect(self, root: str, find: Callable[[str], list[str]]) -> list[Any]:
        self.classes, self.class_to_idx = self._find_classes(root)
        samples = [
            (path, n) for name, n in sorted(self.class_to_idx.items()) for path in find(os.path.join(root, name))
        ]
        self.targets = [target for _, target in samples]
        return samples

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, target = self.samples[index]
        return self._load(path), target
