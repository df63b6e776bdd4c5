"""MMN's matching operation."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from mmn_tf.layers.base import Layer, Shape, serializable
from mmn_tf.layers.dropout import SequenceDropout, apply_dropout_mask
from mmn_tf.layers.linear import Linear
from mmn_tf.layers.recurrent import Recurrent
from mmn_tf.ops import masking
from mmn_tf.ops.matmul import apply_affine, matmul
from mmn_tf.ops.shapes import reduce_max

# A sequence, or the pair (attention, values) whose matmul it is.
type Factored = tf.Tensor | Sequence[tf.Tensor]


@serializable
class Match(Layer):
    """Compares `h1` with `h2` and `h3` with `h4` at each position, and pools the result (MMN, eq. 8-14).

        M1 = ReLU(W [h1 * h2; h1 - h2] + b)        M2 likewise, with the same W and b        (8, 9)
        H = BiGRU(W' [M1; M2] + b')                                                          (10)
        output = [max over H; H softmax(ReLU(w H + b''))]                                    (11-14)

    Shapes: four of [..., l, d], with `mask` [..., l] -> [..., 2d]. d must be even.

    `h1` and `h3` may each be given as the pair (attention [..., l, k], values [..., k, d]) of the `SoftSel` that made
    it. `(attention @ values) @ W` equals `attention @ (values @ W)`, which projects k rows instead of l.

    Args:
        dropout: Rate on the input of each linear map.
        return_attention: Also return the pooling weights of eq. 12, [..., l].
    """

    def __init__(self, dropout: float = 0.0, return_attention: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate, self.return_attention = dropout, return_attention
        self.dropout = SequenceDropout(dropout, dtype=self.dtype_policy)

    def build(self, h1_shape: Any, h2_shape: Shape) -> None:
        hidden_dim = self.check_even_dim("h2", h2_shape)
        self.kernel = self.add_weight(name="kernel", shape=(2 * hidden_dim, hidden_dim), initializer="glorot_uniform")
        self.bias = self.add_weight(name="bias", shape=(hidden_dim,), initializer="zeros")
        self.pool_kernel = self.add_weight(name="pool_kernel", shape=(hidden_dim, 1), initializer="glorot_uniform")
        # With a bias of 0 the ReLU of eq. 12 soon dies, and the pooling becomes a plain mean.
        self.pool_bias = self.add_weight(name="pool_bias", shape=(), initializer=keras.initializers.Constant(4.0))
        self.project = Linear(hidden_dim, dropout=self.rate, dtype=self.dtype_policy, name="project")
        self.project.build([h2_shape, h2_shape])
        self.gru = Recurrent("gru", hidden_dim // 2, self.rate, dtype=self.dtype_policy, name="gru")
        self.gru.build(h2_shape)

    def call(
        self,
        h1: Factored,
        h2: tf.Tensor,
        h3: Factored,
        h4: tf.Tensor,
        mask: tf.Tensor | None = None,
        h2_mask: tf.Tensor | None = None,  # Keras fills this in from an implicit mask.
        training: bool | None = None,
    ) -> Any:
        mask = h2_mask if mask is None else mask
        kernels = tf.split(self.kernel, 2)  # Once, so that Grappler merges equal matmuls where `h2` is `h4`.
        compared = [self._compare(h1, h2, kernels, training), self._compare(h3, h4, kernels, training)]
        states = self.gru(self.project(compared, training=training), mask=mask, training=training)
        maximum = reduce_max(
            states if mask is None else states + masking.make_attention_bias(mask, states.dtype)[..., None], -2
        )
        attention = masking.compute_masked_softmax(self._compute_pooling_scores(states, training), mask)
        output = tf.concat([maximum, tf.squeeze(matmul(tf.expand_dims(attention, -2), states), -2)], -1)
        return (output, attention) if self.return_attention else output

    def _compute_pooling_scores(self, states: tf.Tensor, training: bool | None) -> tf.Tensor:
        """Dropping a feature from w is dropping it from every state, and much cheaper."""
        w = tf.ones_like(states[..., :1, :]) * tf.transpose(self.pool_kernel)
        scores = matmul(states, apply_dropout_mask(w, self.dropout.sample_mask(states, training)), transpose_b=True)
        return tf.nn.relu(tf.squeeze(scores, -1) + self.pool_bias)

    def _compare(self, a: Factored, b: tf.Tensor, kernels: Sequence[tf.Tensor], training: bool | None) -> tf.Tensor:
        """Eq. 8 and 9. `kernels` are the halves of W that multiply `a * b` and `a - b`."""
        product_kernel, difference_kernel = kernels
        dropout_mask = self.dropout.sample_mask(b, training)
        if isinstance(a, Sequence):
            a, difference = matmul(*a), self._project_factored_difference(a, b, difference_kernel, dropout_mask)
        else:
            difference = apply_affine(apply_dropout_mask(a - b, dropout_mask), difference_kernel, self.bias)
        product = apply_affine(a * apply_dropout_mask(b, self.dropout.sample_mask(b, training)), product_kernel)
        return tf.nn.relu(product + difference)

    def _project_factored_difference(
        self, a: Sequence[tf.Tensor], b: tf.Tensor, kernel: tf.Tensor, dropout_mask: tf.Tensor | None
    ) -> tf.Tensor:
        """`(attention @ values - b) @ W + bias` equals `attention @ (values @ W + bias) - b @ W`.

        The bias can move inside because each row of `attention` sums to 1.
        """
        attention, values = a
        projected = matmul(attention, apply_affine(apply_dropout_mask(values, dropout_mask), kernel, self.bias))
        return projected + apply_affine(apply_dropout_mask(b, dropout_mask), -kernel)

    def compute_output_shape(self, h2_shape: Shape, h3_shape: Any) -> Any:
        *leading, length, _ = h3_shape[0] if isinstance(h3_shape[0], Sequence) else h3_shape
        output = (*leading, 2 * (h2_shape[-1] or 0))
        return (output, (*leading, length)) if self.return_attention else output
