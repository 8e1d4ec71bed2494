"""The shape of a decoder, from the `config.json` that Hugging Face's Transformers saves.

Only matrices are counted. Norms, biases and learned positions are under 1% of the weights.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from tightcut.instances.errors import InputError
from tightcut.instances.exact import whole
from tightcut.instances.training.model import Shape

_HIDDEN = ("hidden_size", "n_embd", "n_embed", "d_model")
_LAYERS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
_HEADS = ("num_attention_heads", "n_head", "n_heads")
_INNER = ("intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size")
_EXPERTS = ("num_local_experts", "n_routed_experts", "num_experts")
_CONTEXT = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
# The model types whose feed-forward block has two matrices. The others have a gate as well.
_UNGATED = (
    *("bert", "bloom", "falcon", "gpt2", "gpt_bigcode", "gpt_neo", "gpt_neox", "gptj", "mpt"),
    *("nemotron", "opt", "phi", "roberta", "starcoder2"),
)
# Experts in only some layers, or described in a table of their own.
_UNMODELLED = (
    "ffn_config",
    "intermediate_size_mlp",
    "interleave_moe_layer_step",
    "decoder_sparse_step",
    "moe_layer_freq",
)
_USUAL_SEQUENCE = 4096  # A long context is seldom the length that most of training uses.
_MOST = 10**9


class Decoder(NamedTuple):
    shape: Shape
    heads: int
    sequence: int


def is_config(document: object) -> bool:
    keys = ("model_type", "architectures", "text_config", *_HIDDEN)
    return isinstance(document, Mapping) and any(key in document for key in keys)


def read_config(document: Mapping[str, Any], sequence: int | None = None) -> Decoder:
    """A sample has `sequence` tokens: by default the context, or 4,096 if that is less."""
    if document.get("is_encoder_decoder"):
        raise InputError("this model has an encoder and a decoder; only one stack can be planned")
    inner = document.get("text_config")
    config = _Config({**document, **inner} if isinstance(inner, Mapping) else document)
    for key in _UNMODELLED:
        if config.keys.get(key, 1) not in (1, None):
            raise InputError(
                f'"{key}" describes experts in a way that is not modelled; give the shape as a '
                "wafer workload"
            )
    hidden, layers, heads = (config.number(*keys) for keys in (_HIDDEN, _LAYERS, _HEADS))
    tokens = sequence or min(config.number(*_CONTEXT, default=_USUAL_SEQUENCE), _USUAL_SEQUENCE)
    kind = str(config.keys.get("model_type") or "model").strip().lower()
    column = (2 if kind in _UNGATED else 3) * hidden
    width = config.number(*_INNER, default=4 * hidden)

    experts = config.number(*_EXPERTS, default=1)
    active, sparse_layers, expert, always = 1, 0, 0, 0
    if experts > 1:
        active = whole(config.number("num_experts_per_tok"), '"num_experts_per_tok"', 1, experts)
        sparse_layers = max(0, layers - config.number("first_k_dense_replace", default=0))
        expert = column * config.number("moe_intermediate_size", default=width)
        always = expert * config.number("n_shared_experts", default=0) + hidden * experts
        always += column * config.number("shared_expert_intermediate_size", default=0)
    common = layers * _attention(config, hidden, heads)
    common += (layers - sparse_layers) * column * width + sparse_layers * always
    table = hidden * config.number("vocab_size", default=0)
    tables = 1 if config.keys.get("tie_word_embeddings", True) else 2
    routed, met = sparse_layers * expert * experts, common + sparse_layers * expert * active + table
    shape = Shape(
        kind,
        Fraction(common + routed + tables * table),
        layers,
        Fraction(2 * met * tokens + 4 * layers * tokens**2 * hidden),
        Fraction(tokens * hidden),
        experts=experts,
        active_experts=active,
        expert_parameters=Fraction(routed),
    )
    return Decoder(shape, heads, tokens)


class _Config(NamedTuple):
    keys: Mapping[str, Any]

    def number(self, *names: str, default: int | None = None) -> int:
        """The first of these keys that is set."""
        for name in names:
            if self.keys.get(name):
                return whole(self.keys[name], f'"{name}"', 1, _MOST)
        if default is None:
            raise InputError(f'"{names[0]}" is missing or zero')
        return default


def _attention(config: _Config, hidden: int, heads: int) -> int:
    """The weights of one layer's attention: with grouped keys, or with DeepSeek's latent ones."""
    if latent := config.number("kv_lora_rank", default=0):
        plain, rotary = config.number("qk_nope_head_dim"), config.number("qk_rope_head_dim")
        value, low = config.number("v_head_dim"), config.number("q_lora_rank", default=0)
        queries = hidden * low + (low or hidden) * heads * (plain + rotary)
        keys = hidden * (latent + rotary) + latent * heads * (plain + value)
        return queries + keys + heads * value * hidden
    is_shared = config.keys.get("multi_query") and not config.keys.get("new_decoder_architecture")
    key_heads = (
        1 if is_shared else config.number("num_key_value_heads", "num_kv_heads", default=heads)
    )
    return 2 * hidden * config.number("head_dim", default=hidden // heads) * (heads + key_heads)
