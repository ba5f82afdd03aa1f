"""The Toronto emotional speech set."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sampan.audio.datasets.dataset import AudioClassificationDataset, unpacked

_NAME = "TESS_Toronto_emotional_speech_set"


class TESS(AudioClassificationDataset):
    """Words spoken with seven emotions, dealt in name order into folds. "train" is all folds but `split`."""

    archive: Mapping[str, Any] = {
        "url": f"https://bj.bcebos.com/paddleaudio/datasets/{_NAME}.zip",
        "md5": "1465311b24d1de704c4c63e4ccc470c7",
    }
    label_list = ["angry", "disgust", "fear", "happy", "neutral", "ps", "sad"]  # noqa: RUF012

    def __init__(
        self,
        mode: str = "train",
        n_folds: int = 5,
        split: int = 1,
        feat_type: str = "raw",
        archive: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if split not in range(1, n_folds + 1):
            raise ValueError(f"TESS: split is {split}; it must be from 1 to n_folds ({n_folds})")
        self.archive = archive or self.archive
        folder = unpacked(self.archive, _NAME)
        if not (paths := sorted(Path(folder).rglob("[!.]*.[wW][aA][vV]"))):
            raise ValueError(f"TESS: {folder} holds no WAV files")
        chosen = [path for number, path in enumerate(paths) if (number % n_folds + 1 != split) == (mode == "train")]
        super().__init__(list(map(str, chosen)), list(map(self._label, chosen)), feat_type, **kwargs)

    def _label(self, path: Path) -> int:
        if (emotion := path.stem.rpartition("_")[2].lower()) not in self.label_list:
            raise ValueError(f"TESS: the name of {path} does not end in one of {', '.join(self.label_list)}")
        return self.label_list.index(emotion)
