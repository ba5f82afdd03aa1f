"""The chi-squared distribution."""

from __future__ import annotations

from sampan._typing import TensorLike
from sampan.distribution.distribution import (
    check_positive,
    parameters,
)
from sampan.distribution.gamma import Gamma


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    def __init__(self, df: TensorLike) -> None:
        (self.df,) = parameters(self, df)
        check_positive(self, "df", self.df)
        super().__init__(self.df / 2, 0.5)
