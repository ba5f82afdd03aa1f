import numpy as np
import pytest

import sampan as paddle
from op_table.cases import strided


def random_case(rng):
    sizes = dict(zip("abcdef", rng.choice([0, 1, 2, 3, 4], 6, p=[0.04, 0.16, 0.3, 0.3, 0.2])))
    batch = rng.integers(1, 4, rng.integers(3))
    terms, arrays = [], []
    for _ in range(rng.choice([1, 2, 2, 3, 4, 10])):
        labels = list(rng.choice(list(sizes), rng.integers(4)))
        own = {label: 1 if rng.random() < 0.1 else size for label, size in sizes.items()}
        shape = [own[label] for label in labels]
        if rng.random() < 0.4:
            at = rng.integers(len(labels) + 1)
            labels.insert(at, "...")
            shape[at:at] = [size if rng.random() < 0.8 else 1 for size in batch[rng.integers(len(batch) + 1) :]]
        terms.append("".join(labels))
        arrays.append(np.asarray(rng.integers(-3, 4, shape)))
    equation = ",".join(terms)
    if rng.random() < 0.7:
        output = [label for label in sizes if label in equation and rng.random() < 0.5] + ["..."] * ("..." in equation)
        equation += "->" + "".join(rng.permutation(output))
    return equation, arrays


@pytest.mark.parametrize("dtype", ["float64", "int64", "complex128"])
def test_random_equations(dtype):
    rng = np.random.default_rng(len(dtype))
    for _ in range(150):
        equation, arrays = random_case(rng)
        arrays = [np.asarray(array * (1 + 2j) if "complex" in dtype else array, dtype) for array in arrays]
        tensors = [paddle.to_tensor(array) for array in arrays]
        got = paddle.einsum(equation, *(strided(x) if rng.integers(2) else x for x in tensors))
        np.testing.assert_array_equal(got.numpy(), np.einsum(equation, *arrays), equation, strict=True)


@pytest.mark.parametrize("extra", [0, 8])
def test_the_order_avoids_large_intermediates(extra):
    """From the left, the first product would take 4 TB."""
    thin = paddle.full([1 << 20, 2], 2.0**-10, "float64")
    equation = "ab,cb,cd,ae" + ",d" * extra + "->de"
    result = paddle.einsum(equation, thin, thin, thin, thin, *[paddle.ones([2])] * extra)
    assert result.tolist() == [[2, 2], [2, 2]]
    assert paddle.linalg.multi_dot([thin, thin.T, thin]).shape == thin.shape


@pytest.mark.parametrize("equation", ["ij", "ij,k", "ij,jk->il", "ij,jk->ii", "ij,ij", "ii,jk", "i1,jk", "i..,jk", ""])
def test_bad_equations(equation):
    with pytest.raises(ValueError, match=r"^einsum: "):
        paddle.einsum(equation, paddle.ones([2, 3]), paddle.ones([3, 4]))


@pytest.mark.parametrize(
    "axes, equation",
    [
        (0, "abc,def->abcdef"),
        (1, "abc,cde->abde"),
        ([1], "abc,dbe->acde"),
        ([[0, 1], [2]], "abc,dba->cd"),
        ([[-1, 0], [0, -1]], "abc,cda->bd"),
    ],
)
def test_tensordot_forms(axes, equation):
    x, y = np.arange(24).reshape(2, 3, 4), np.arange(12).reshape(4, 3, 1)
    assert paddle.to_tensor(x).tensordot(paddle.to_tensor(y), axes).tolist() == np.einsum(equation, x, y).tolist()
