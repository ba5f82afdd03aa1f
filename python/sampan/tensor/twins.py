"""The in-place twins: `add_` for `add`, and so on."""

from sampan._decorators import in_place
from sampan.tensor import floats, logic, manipulation, math, ops, placing, special

__all__: list[str] = []

_KEEP_SHAPE_AND_DTYPE = {
    ops: """abs acos asin atan ceil cos cosh erf exp expm1 floor frac log log10 log1p log2 logit neg reciprocal round
        rsqrt sigmoid sin sinh sqrt square tan tanh trunc""",
    math: """add clamp clip div divide floor_divide floor_mod gcd hypot lcm lerp mod mul multiply nan_to_num pow
        remainder renorm scale sub subtract""",
    special: "acosh asinh atanh digamma erfinv gammainc gammaincc gammaln i0 lgamma multigammaln polygamma sinc",
    floats: "copysign",
    placing: "masked_scatter",
    logic: "bitwise_and bitwise_invert bitwise_not bitwise_or bitwise_xor",
}
_REBIND = {
    floats: "ldexp",
    manipulation: "cast flatten reshape squeeze transpose unsqueeze",
    logic: """equal greater_equal greater_than less less_equal less_than logical_and logical_not logical_or logical_xor
        not_equal""",
}

for _table in (_KEEP_SHAPE_AND_DTYPE, _REBIND):
    for _module, _names in _table.items():
        for _name in _names.split():
            globals()[f"{_name}_"] = in_place(getattr(_module, _name), rebinds=_table is _REBIND)
            __all__.append(f"{_name}_")
