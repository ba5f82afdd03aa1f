"""Rows of other areas again, for the ops among them that also take complex numbers."""

import dataclasses

import numpy as np

import sampan.nn.functional as F
from op_table import COMPLEX, Row, uniform
from op_table.rows import (
    elementwise,
    fourier,
    graphs,
    indexing,
    losses,
    matrix,
    movement,
    placing,
    reduction,
    special,
    statistics,
    variants,
    view,
)

AREAS = [elementwise, fourier, graphs, indexing, losses, matrix, movement, placing, reduction, special, statistics]
REAL_ROWS = {row.name: row for area in [*AREAS, variants, view] for row in area.ROWS}
NAMES = """
    addmm baddbmm bilinear bmm cdist/direct diag_embed dist embedding expand_as frame increment index_fill index_put
    index_sample inner l1_loss lerp logsumexp/middle mm mse_loss mv nan_to_num nanmean nansum normalize overlap_add
    scatter_add scatter_nd segment_mean send_uv sign stanh std/last take trace zeropad2d
"""

# The real rows cover capture.
ROWS = [
    *(
        dataclasses.replace(REAL_ROWS[name], name=f"{name}/complex", dtypes=COMPLEX, captures=False)
        for name in NAMES.split()
    ),
    Row("sigmoid/complex", F.sigmoid, lambda x: 1 / (1 + np.exp(-x)), [uniform(3, 5)], dtypes=COMPLEX, captures=False),
    Row("silu/complex", F.silu, lambda x: x / (1 + np.exp(-x)), [uniform(3, 5)], dtypes=COMPLEX, captures=False),
]
