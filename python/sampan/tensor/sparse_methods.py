"""The methods that a dense tensor shares with sparse ones."""

from __future__ import annotations

from collections.abc import Callable

from sampan._typing import Tensor


def to_sparse_coo(self: Tensor, sparse_dim: int) -> Tensor:
    """A COO tensor with an entry at each position of the first `sparse_dim` axes that holds anything but zeros."""
    from sampan.sparse.tensor import from_dense

    return from_dense(self, sparse_dim)


def to_sparse_csr(self: Tensor) -> Tensor:
    """The elements of a matrix, or a batch of them, that are not zero, as a CSR tensor."""
    if self.ndim not in (2, 3):
        raise ValueError(f"to_sparse_csr: the CSR format has 2 or 3 axes, and the shape is {list(self.shape)}")
    return to_sparse_coo(self, self.ndim).to_sparse_csr()


def to_dense(self: Tensor) -> Tensor:
    """The tensor itself."""
    return self


def sparse_dim(self: Tensor) -> int:
    """The number of sparse axes: none."""
    return 0


def dense_dim(self: Tensor) -> int:
    """The number of dense axes: all."""
    return self.ndim


def is_same_shape(self: Tensor, y: Tensor) -> bool:
    """Whether y, dense or sparse, has this shape."""
    return list(self.shape) == list(y.shape)


def _only_sparse(op: str) -> Callable[..., None]:
    def refuse(self: Tensor, name: str | None = None) -> None:
        """Only sparse tensors have this."""
        raise ValueError(f"{op}: the tensor is dense, and only sparse tensors have this")

    return refuse


for _method in (to_sparse_coo, to_sparse_csr, to_dense, sparse_dim, dense_dim, is_same_shape):
    setattr(Tensor, _method.__name__, _method)
for _name in ("coalesce", "cols", "crows", "indices", "is_coalesced", "nnz"):
    setattr(Tensor, _name, _only_sparse(_name))
