"""ESC-50."""

from __future__ import annotations

import csv
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sampan.audio.datasets.dataset import AudioClassificationDataset, unpacked
from sampan.dataset.common import parsing


class ESC50(AudioClassificationDataset):
    """Sounds of 50 classes in five folds. "train" is all folds but `split`, and any other mode that one."""

    archive: Mapping[str, Any] = {
        "url": "https://paddleaudio.bj.bcebos.com/datasets/ESC-50-master.zip",
        "md5": "7771e4b9d86d0945acce719c7a59305a",
    }
    label_list = [  # noqa: RUF012
        *("Dog", "Rooster", "Pig", "Cow", "Frog"),
        *("Cat", "Hen", "Insects (flying)", "Sheep", "Crow"),
        *("Rain", "Sea waves", "Crackling fire", "Crickets", "Chirping birds"),
        *("Water drops", "Wind", "Pouring water", "Toilet flush", "Thunderstorm"),
        *("Crying baby", "Sneezing", "Clapping", "Breathing", "Coughing"),
        *("Footsteps", "Laughing", "Brushing teeth", "Snoring", "Drinking, sipping"),
        *("Door knock", "Mouse click", "Keyboard typing", "Door, wood creaks", "Can opening"),
        *("Washing machine", "Vacuum cleaner", "Clock alarm", "Clock tick", "Glass breaking"),
        *("Helicopter", "Chainsaw", "Siren", "Car horn", "Engine"),
        *("Train", "Church bells", "Airplane", "Fireworks", "Hand saw"),
    ]

    def __init__(
        self,
        mode: str = "train",
        split: int = 1,
        feat_type: str = "raw",
        archive: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if split not in range(1, 6):
            raise ValueError(f"ESC50: split is {split}; it must be from 1 to 5")
        self.archive = archive or self.archive
        folder, files, labels = unpacked(self.archive, "ESC-50-master"), [], []
        table = Path(folder, "meta", "esc50.csv")
        with parsing(table.read_bytes(), str(table), "commas between the columns filename, fold and target") as lines:
            rows = ([cell.strip() for cell in row] for row in csv.reader(lines) if any(row))
            header = [cell.lower() for cell in next(rows, [])]
            columns = [header.index(name) for name in ("filename", "fold", "target")]
            for row in rows:
                name, fold, target = (row[column] for column in columns)
                if not name.lower().endswith(".wav"):
                    raise ValueError(f"{name!r} is not a WAV file")
                if (int(fold) != split) == (mode == "train"):
                    files.append(os.path.join(folder, "audio", name))
                    labels.append(int(target))
        super().__init__(files, labels, feat_type, **kwargs)
