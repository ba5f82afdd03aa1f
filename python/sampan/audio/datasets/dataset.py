"""A dataset of WAV files with a class each."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import sampan.nn as nn
from sampan._C import Tensor
from sampan.audio.backends.wave_backend import load
from sampan.audio.features import MFCC, LogMelSpectrogram, MelSpectrogram, Spectrogram
from sampan.dataset import common
from sampan.io import Dataset
from sampan.utils import download
from sampan.utils.archive import extract

_FEATURES: dict[str, Any] = {
    "raw": None,
    "spectrogram": Spectrogram,
    "melspectrogram": MelSpectrogram,
    "logmelspectrogram": LogMelSpectrogram,
    "mfcc": MFCC,
}


def unpacked(archive: Mapping[str, Any], top: str) -> str:
    """The dataset's folder, called `top` in its archive. `archive["url"]` is an address, an archive or that folder."""
    source, md5 = os.path.expanduser(archive["url"]), archive.get("md5")
    if os.path.isdir(source):
        return source
    is_remote = download.is_url(source)
    if os.path.isdir(folder := os.path.join(common.DATA_HOME if is_remote else os.path.dirname(source), top)):
        return folder
    if is_remote:
        return download.get_path_from_url(source, common.DATA_HOME, md5)
    if not download.is_intact(source, md5):
        raise ValueError(f"{source} is absent, or its MD5 is not the archive's")
    return extract(source)


class AudioClassificationDataset(Dataset):
    """Gives a file's waveform, or the feature `feat_type` that `kwargs` configure, and its label.

    Nothing is resampled: if `sample_rate` is given, the files must have it."""

    def __init__(
        self,
        files: Sequence[str],
        labels: Sequence[int],
        feat_type: str = "raw",
        sample_rate: int | None = None,
        **kwargs: Any,
    ) -> None:
        self.files, self.labels, self.feat_config = files, labels, kwargs
        self.feat_type = common.choose(self, "feat_type", feat_type, _FEATURES)
        self.sample_rate = self._expected_rate = sample_rate
        self._layers: dict[int, nn.Layer] = {}

    def __getitem__(self, idx: int) -> tuple[Tensor, int]:
        waveform, rate = load(self.files[idx])
        if self._expected_rate not in (None, rate):
            raise ValueError(f"{self.files[idx]} is sampled at {rate} Hz, but sample_rate is {self._expected_rate}")
        self.sample_rate = rate
        if kind := _FEATURES[self.feat_type]:
            if rate not in self._layers:
                self._layers[rate] = kind(**self.feat_config) if kind is Spectrogram else kind(rate, **self.feat_config)
            waveform = self._layers[rate](waveform)
        return waveform.squeeze(0), self.labels[idx]

    def __len__(self) -> int:
        return len(self.files)
