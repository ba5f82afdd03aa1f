"""Trains a small convolutional network on handwritten digits, exports it, and predicts with the exported model.

This is an ordinary Paddle script, which also needs scikit-learn and tqdm:

    sampan run examples/digits.py
"""

import argparse
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.io import DataLoader, Dataset
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import tqdm


class Digits(Dataset):
    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self.images, self.labels = images, labels

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.int64]:
        return self.images[index], self.labels[index]

    def __len__(self) -> int:
        return len(self.images)


def split_digits() -> tuple[Digits, Digits]:
    """The 1,797 scans of 8 by 8 pixels that scikit-learn ships, with a fifth held out."""
    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype("float32"), digits.target.astype("int64")
    train, test = train_test_split(np.arange(len(labels)), test_size=0.2, stratify=labels, random_state=0)
    return Digits(images[train], labels[train]), Digits(images[test], labels[test])


def make_network() -> nn.Layer:
    def block(inputs: int, outputs: int) -> nn.Layer:
        return nn.Sequential(nn.Conv2D(inputs, outputs, 3, padding=1), nn.BatchNorm2D(outputs), nn.ReLU())

    return nn.Sequential(
        block(1, 16), block(16, 32), nn.MaxPool2D(2), nn.Flatten(), nn.Dropout(0.2), nn.Linear(32 * 4 * 4, 10)
    )


def train(network: nn.Layer, data: Digits, epochs: int) -> None:
    loader = DataLoader(data, batch_size=32, shuffle=True)
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(3e-3, T_max=epochs * len(loader))
    optimizer = paddle.optimizer.AdamW(schedule, parameters=network.parameters())
    with tqdm(total=epochs * len(loader), desc="training", unit="batch") as progress:
        for epoch in range(1, epochs + 1):
            for images, labels in loader:
                loss = nn.functional.cross_entropy(network(images), labels)
                loss.backward()
                optimizer.step()
                optimizer.clear_grad()
                schedule.step()
                progress.set_postfix(epoch=epoch, loss=f"{float(loss):.4f}", refresh=False)
                progress.update()


def predict(model: Path, images: np.ndarray) -> np.ndarray:
    config = paddle.inference.Config(f"{model}.json", f"{model}.pdiparams")
    predictor = paddle.inference.create_predictor(config)
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(images)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--output", type=Path, default=Path("build/digits"), help="a folder for the weights and model")
    options = parser.parse_args()

    paddle.seed(0)
    np.random.seed(0)
    training, held_out = split_digits()
    network = make_network()
    train(network, training, options.epochs)

    network.eval()
    with paddle.no_grad():
        scores = network(paddle.to_tensor(held_out.images)).numpy()
    print(f"held-out accuracy: {np.mean(scores.argmax(1) == held_out.labels):.2%} of {len(held_out)} digits")

    model = options.output / "inference"
    paddle.save(network.state_dict(), str(options.output / "digits.pdparams"))
    paddle.jit.save(network, str(model), input_spec=[paddle.static.InputSpec([None, 1, 8, 8], "float32", "images")])
    exported_scores = predict(model, held_out.images)
    np.testing.assert_allclose(exported_scores, scores, atol=1e-4, rtol=1e-4)
    guesses = exported_scores.argmax(1)
    print(f"exported to {model}.json; its accuracy: {np.mean(guesses == held_out.labels):.2%}")
    print("it reads:", *guesses[:20])
    print("written: ", *held_out.labels[:20])


if __name__ == "__main__":
    main()
