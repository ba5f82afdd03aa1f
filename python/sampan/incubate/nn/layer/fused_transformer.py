"""Transformer layers with the parameters, under the same names, of Paddle's fused ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan._C import Tensor
from sampan.incubate.nn import functional
from sampan.incubate.nn.functional._common import refuse
from sampan.nn.initializer import Constant
from sampan.nn.layer.layers import Layer
from sampan.nn.layer.transformer import _convert_param_attr_to_list

__all__ = [
    "FusedBiasDropoutResidualLayerNorm",
    "FusedFeedForward",
    "FusedMultiHeadAttention",
    "FusedMultiTransformer",
    "FusedTransformerEncoderLayer",
]


def _norm_parameters(layer: Layer, size: int, scale_attr: Any, bias_attr: Any, used: bool = True) -> tuple[Any, Any]:
    if not used:
        return None, None
    scale = layer.create_parameter([size], scale_attr, default_initializer=Constant(1.0))
    return scale, layer.create_parameter([size], bias_attr, is_bias=True)


def _head_width(layer: Layer, embed_dim: int, num_heads: int) -> int:
    if num_heads < 1 or embed_dim < 1 or embed_dim % num_heads:
        raise ValueError(f"{type(layer).__name__}: {num_heads} heads cannot share {embed_dim} features")
    return embed_dim // num_heads


class FusedBiasDropoutResidualLayerNorm(Layer):
    """`layer_norm(residual + dropout(x + bias))`."""

    def __init__(
        self,
        embed_dim: int,
        dropout_rate: float = 0.5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        epsilon: float = 1e-5,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.embed_dim, self.dropout_rate, self._epsilon, self.name = embed_dim, dropout_rate, epsilon, name
        self.linear_bias = self.create_parameter([embed_dim], bias_attr, is_bias=True)
        self.ln_scale, self.ln_bias = _norm_parameters(self, embed_dim, weight_attr, bias_attr)

    def forward(self, x: Tensor, residual: Tensor) -> Tensor:
        return functional.fused_bias_dropout_residual_layer_norm(
            x, residual, self.linear_bias, self.ln_scale, self.ln_bias, self.dropout_rate, self._epsilon, self.training
        )


class FusedMultiHeadAttention(Layer):
    """Self-attention with its residual and norm. As in Paddle, keys and values always come from `query`."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout_rate: float = 0.5,
        attn_dropout_rate: float = 0.5,
        kdim: int | None = None,
        vdim: int | None = None,
        normalize_before: bool = False,
        need_weights: bool = False,
        qkv_weight_attr: Any = None,
        qkv_bias_attr: Any = None,
        linear_weight_attr: Any = None,
        linear_bias_attr: Any = None,
        pre_ln_scale_attr: Any = None,
        pre_ln_bias_attr: Any = None,
        ln_scale_attr: Any = None,
        ln_bias_attr: Any = None,
        epsilon: float = 1e-5,
        nranks: int = 1,
        ring_id: int = -1,
        transpose_qkv_wb: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        refuse(type(self).__name__, need_weights=need_weights, nranks=nranks != 1, ring_id=ring_id != -1)
        refuse(type(self).__name__, kdim=kdim not in (None, embed_dim), vdim=vdim not in (None, embed_dim))
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, _head_width(self, embed_dim, num_heads)
        self.dropout_rate, self.attn_dropout_rate, self._epsilon = dropout_rate, attn_dropout_rate, epsilon
        self.normalize_before, self.transpose_qkv_wb, self.name = normalize_before, transpose_qkv_wb, name
        outputs = [3 * embed_dim] if transpose_qkv_wb else [3, num_heads, self.head_dim]
        shape = [embed_dim, *outputs] if transpose_qkv_wb else [*outputs, embed_dim]
        self.qkv_weight = self.create_parameter(shape, qkv_weight_attr)
        self.qkv_bias = self.create_parameter(outputs, qkv_bias_attr, is_bias=True)
        self.linear_weight = self.create_parameter([embed_dim, embed_dim], linear_weight_attr)
        self.linear_bias = self.create_parameter([embed_dim], linear_bias_attr, is_bias=True)
        before = _norm_parameters(self, embed_dim, pre_ln_scale_attr, pre_ln_bias_attr, normalize_before)
        self.pre_ln_scale, self.pre_ln_bias = before
        self.ln_scale, self.ln_bias = _norm_parameters(
            self, embed_dim, ln_scale_attr, ln_bias_attr, not normalize_before
        )

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Tensor | None = None,
    ) -> Any:
        if any(other is not None and other is not query for other in (key, value)):
            raise NotImplementedError("FusedMultiHeadAttention: key and value must be None, or query itself")
        return functional.fused_multi_head_attention(
            query,
            self.qkv_weight,
            self.linear_weight,
            self.normalize_before,
            self.pre_ln_scale,
            self.pre_ln_bias,
            self.ln_scale,
            self.ln_bias,
            self._epsilon,
            self.qkv_bias,
            self.linear_bias,
            cache,
            attn_mask,
            self.dropout_rate,
            self.attn_dropout_rate,
            self._epsilon,
            self.training,
            num_heads=self.num_heads,
            transpose_qkv_wb=self.transpose_qkv_wb,
        )


class FusedFeedForward(Layer):
    """Two linear layers with their residual and norm."""

    def __init__(
        self,
        d_model: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        epsilon: float = 1e-5,
        activation: str = "relu",
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        linear1_weight_attr: Any = None,
        linear1_bias_attr: Any = None,
        linear2_weight_attr: Any = None,
        linear2_bias_attr: Any = None,
        ln1_scale_attr: Any = None,
        ln1_bias_attr: Any = None,
        ln2_scale_attr: Any = None,
        ln2_bias_attr: Any = None,
        nranks: int = 1,
        ring_id: int = -1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        refuse(type(self).__name__, nranks=nranks != 1, ring_id=ring_id != -1)
        self._dropout_rate, self._epsilon, self._act_method = dropout_rate, epsilon, activation
        self._act_dropout_rate = dropout_rate if act_dropout_rate is None else act_dropout_rate
        self._normalize_before, self.name = normalize_before, name
        self._linear1_weight = self.create_parameter([d_model, dim_feedforward], linear1_weight_attr)
        self._linear1_bias = self.create_parameter([dim_feedforward], linear1_bias_attr, is_bias=True)
        self._linear2_weight = self.create_parameter([dim_feedforward, d_model], linear2_weight_attr)
        self._linear2_bias = self.create_parameter([d_model], linear2_bias_attr, is_bias=True)
        self._ln1_scale, self._ln1_bias = _norm_parameters(
            self, d_model, ln1_scale_attr, ln1_bias_attr, normalize_before
        )
        after = _norm_parameters(self, d_model, ln2_scale_attr, ln2_bias_attr, not normalize_before)
        self._ln2_scale, self._ln2_bias = after

    def forward(self, src: Tensor, cache: Any = None) -> Tensor:
        return functional.fused_feedforward(
            src,
            self._linear1_weight,
            self._linear2_weight,
            self._linear1_bias,
            self._linear2_bias,
            self._ln1_scale,
            self._ln1_bias,
            self._ln2_scale,
            self._ln2_bias,
            self._act_dropout_rate,
            self._dropout_rate,
            self._act_method,
            self._epsilon,
            self._epsilon,
            self._normalize_before,
            self.training,
        )


class FusedTransformerEncoderLayer(Layer):
    """`FusedMultiHeadAttention`, then `FusedFeedForward`. Each attribute may be a pair, with one for each."""

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout_rate: float = 0.1,
        activation: str = "relu",
        attn_dropout_rate: float | None = None,
        act_dropout_rate: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        first, second = zip(_convert_param_attr_to_list(weight_attr, 2), _convert_param_attr_to_list(bias_attr, 2))
        attn_dropout_rate = dropout_rate if attn_dropout_rate is None else attn_dropout_rate
        self.normalize_before = normalize_before
        self.fused_attn = FusedMultiHeadAttention(
            d_model, nhead, dropout_rate, attn_dropout_rate, None, None, normalize_before, False, *first * 4
        )
        self.ffn = FusedFeedForward(
            d_model, dim_feedforward, dropout_rate, 1e-5, activation, act_dropout_rate, normalize_before, *second * 2
        )

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Tensor | None = None) -> Any:
        attended = self.fused_attn(src, attn_mask=src_mask, cache=cache)
        return self.ffn(attended) if cache is None else (self.ffn(attended[0]), attended[1])


class FusedMultiTransformer(Layer):
    """A stack of layers for generation. Each `*_attrs` may be a list; a bias exists only if it has an attribute."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dim_feedforward: int,
        dropout_rate: float = 0.0,
        activation: str = "gelu",
        normalize_before: bool = True,
        ln_scale_attrs: Any = None,
        ln_bias_attrs: Any = None,
        qkv_weight_attrs: Any = None,
        qkv_bias_attrs: Any = None,
        linear_weight_attrs: Any = None,
        linear_bias_attrs: Any = None,
        ffn_ln_scale_attrs: Any = None,
        ffn_ln_bias_attrs: Any = None,
        ffn1_weight_attrs: Any = None,
        ffn1_bias_attrs: Any = None,
        ffn2_weight_attrs: Any = None,
        ffn2_bias_attrs: Any = None,
        epsilon: float = 1e-5,
        residual_alpha: float = 1.0,
        num_layers: int = -1,
        nranks: int = 1,
        trans_qkvw: bool = True,
        ring_id: int = -1,
        norm_type: str = "layernorm",
        use_neox_rotary_style: bool = False,
        gqa_group_size: int = -1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        refuse(type(self).__name__, nranks=nranks != 1, ring_id=ring_id != -1)
        num_layers = len(qkv_weight_attrs) if isinstance(qkv_weight_attrs, list | tuple) else num_layers
        if num_layers < 1:
            raise ValueError("FusedMultiTransformer: give num_layers, or a list for qkv_weight_attrs")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, _head_width(self, embed_dim, num_heads)
        self.normalize_before, self.dropout_rate, self.activation = normalize_before, dropout_rate, activation
        self.name = name
        self._options: dict[str, Any] = {"epsilon": epsilon, "residual_alpha": residual_alpha, "norm_type": norm_type}
        self._options.update(
            trans_qkvw=trans_qkvw, use_neox_rotary_style=use_neox_rotary_style, gqa_group_size=gqa_group_size
        )
        heads = [num_heads + 2 * gqa_group_size, self.head_dim] if gqa_group_size > 0 else [3, num_heads, self.head_dim]
        hidden = dim_feedforward * (2 if activation.endswith("glu") else 1)
        lists = {
            "ln_scales": ([embed_dim], ln_scale_attrs),
            "ln_biases": ([embed_dim], ln_bias_attrs),
            "qkv_weights": ([*heads, embed_dim] if trans_qkvw else [embed_dim, *heads], qkv_weight_attrs),
            "qkv_biases": (heads, qkv_bias_attrs),
            "linear_weights": ([embed_dim, embed_dim], linear_weight_attrs),
            "linear_biases": ([embed_dim], linear_bias_attrs),
            "ffn_ln_scales": ([embed_dim], ffn_ln_scale_attrs),
            "ffn_ln_biases": ([embed_dim], ffn_ln_bias_attrs),
            "ffn1_weights": ([embed_dim, hidden], ffn1_weight_attrs),
            "ffn1_biases": ([hidden], ffn1_bias_attrs),
            "ffn2_weights": ([dim_feedforward, embed_dim], ffn2_weight_attrs),
            "ffn2_biases": ([embed_dim], ffn2_bias_attrs),
        }
        self._list_names = tuple(lists)
        layers = [[self._add(key, index, *lists[key]) for key in lists] for index in range(num_layers)]
        for key, parameters in zip(lists, zip(*layers)):
            setattr(self, key, None if all(p is None for p in parameters) else list(parameters))

    def _add(self, key: str, index: int, shape: list[int], attrs: Any) -> Tensor | None:
        attr = attrs[index] if isinstance(attrs, list | tuple) else attrs
        if key.endswith("biases") and not attr:
            return None
        start = Constant(1.0) if key.endswith("scales") else None
        parameter = self.create_parameter(shape, attr, is_bias=key.endswith("biases"), default_initializer=start)
        self._parameters[parameter.name] = parameter
        return parameter

    def forward(
        self,
        src: Tensor,
        attn_mask: Tensor | None = None,
        caches: Sequence[Tensor] | None = None,
        pre_caches: Sequence[Tensor] | None = None,
        rotary_embs: Tensor | None = None,
        rotary_emb_dims: int = 0,
        beam_offset: Tensor | None = None,
        seq_lens: Tensor | None = None,
        time_step: Tensor | None = None,
    ) -> Any:
        return functional.fused_multi_transformer(
            src,
            **{key: getattr(self, key) for key in self._list_names},
            **self._options,
            pre_layer_norm=self.normalize_before,
            cache_kvs=caches,
            beam_offset=beam_offset,
            pre_caches=pre_caches,
            seq_lens=seq_lens,
            rotary_embs=rotary_embs,
            time_step=time_step,
            attn_mask=attn_mask,
            dropout_rate=self.dropout_rate,
            rotary_emb_dims=rotary_emb_dims,
            activation=self.activation,
            training=self.training,
        )
