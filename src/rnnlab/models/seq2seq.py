"""An encoder, and a decoder with attention and a copy mechanism."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from rnnlab.backends.packing import PackedLayout
from rnnlab.config.schema import ModelConfig
from rnnlab.models.base import RecurrentModel
from rnnlab.models.embeddings import TokenEmbedding
from rnnlab.models.heads import create_head
from rnnlab.models.layers import Dropout, Linear
from rnnlab.models.recurrent import RecurrentLayers

UNKNOWN_ID = 0
END_ID = 1  # starts and ends every output sequence


class EncoderOutput(NamedTuple):
    """What the decoder attends to, with one row for each input sequence."""

    keys: Tensor  # (batch, time, hidden)
    padding_mask: Tensor  # (batch, 1, time): 0, or minus infinity past the sequence's end
    copy_ids: Tensor  # (batch, 1, time): each token's id in the output vocabulary, or 0 if it has none

    def select_rows(self, rows: Tensor) -> EncoderOutput:
        """Return the sequences at the indices `rows`."""
        return EncoderOutput(*(tensor.index_select(0, rows) for tensor in self))


class Attention(NamedTuple):
    """The result of attending, with one row for each query."""

    context: Tensor  # (..., hidden)
    weights: Tensor  # (..., time)
    copy_ids: Tensor  # (..., time)


class Seq2SeqModel(RecurrentModel):
    """The decoder doesn't read its own attention, so that a whole target sequence is one call to the backend."""

    copy_ids: Tensor  # (input vocabulary,): each input token's id in the output vocabulary, or 0

    def __init__(self, config: ModelConfig, embedding: TokenEmbedding, output_size: int, copy_ids: list[int]) -> None:
        super().__init__()
        self.register_buffer("copy_ids", torch.tensor(copy_ids), persistent=False)
        self.copy_gate = Linear(config.hidden, 1) if any(copy_ids) else None
        self.input = embedding
        self.recurrent = RecurrentLayers(config, embedding.output_size)
        self.previous = TokenEmbedding(config, output_size)  # embeds the previous output token
        self.decoder = RecurrentLayers(replace(config, bidirectional=False), self.previous.output_size)
        self.state_shape = (config.layers, self.decoder.cell.states, config.hidden)
        self.bridge = Linear(self.recurrent.output_size, config.layers * self.decoder.cell.states * config.hidden)
        self.to_keys = Linear(self.recurrent.output_size, config.hidden)
        self.combine = Linear(2 * config.hidden, config.hidden)
        self.dropout = Dropout(config.dropout)
        self.head = create_head(config, config.hidden, output_size, self.previous)

    def forward(
        self,
        inputs: Tensor,
        layout: PackedLayout,
        previous_ids: Tensor,
        target_layout: PackedLayout,
        target_order: Tensor,
    ) -> Tensor:
        """Return logits for each token of the targets, whose sequences are the input rows in `target_order`."""
        keys, state = self._encode_packed(inputs, layout)
        outputs, _ = self.decoder(self.previous(previous_ids), target_layout, state.index_select(2, target_order))
        if self.copy_gate is None:  # then the attention weights aren't needed
            context = self.backend.attend(outputs, target_layout, keys, layout, target_order)
            logits: Tensor = self.head(self._combine_context(outputs, context))
            return logits
        encoded = self._pad_keys(keys, inputs, layout).select_rows(target_order)
        padded = self.attend(target_layout.pad(outputs).transpose(0, 1), encoded)
        attention = Attention(*(target_layout.unpad(tensor.transpose(0, 1)) for tensor in padded))
        return self.compute_logits(outputs, attention)

    def encode(self, inputs: Tensor, layout: PackedLayout) -> tuple[EncoderOutput, Tensor]:
        """Return the encoder's output, and the decoder's initial state: (layers, states, batch, hidden)."""
        keys, state = self._encode_packed(inputs, layout)
        return self._pad_keys(keys, inputs, layout), state

    def _encode_packed(self, inputs: Tensor, layout: PackedLayout) -> tuple[Tensor, Tensor]:
        outputs, state = self.recurrent(self.input(inputs), layout)
        keys = self.to_keys(self.dropout(outputs))
        decoder_state = self.bridge(self.recurrent.get_final_output(outputs, state, layout)).tanh()
        return keys, decoder_state.view(layout.batch_size, *self.state_shape).permute(1, 2, 0, 3)

    def _pad_keys(self, keys: Tensor, inputs: Tensor, layout: PackedLayout) -> EncoderOutput:
        token_ids = inputs if inputs.dim() == 1 else inputs[:, 0]
        return EncoderOutput(
            keys=layout.pad(keys).transpose(0, 1).contiguous(),
            padding_mask=layout.pad(keys.new_zeros(layout.token_count), -torch.inf).t()[:, None],
            copy_ids=layout.pad(self.copy_ids[token_ids]).t()[:, None],
        )

    def _combine_context(self, outputs: Tensor, context: Tensor) -> Tensor:
        combined: Tensor = self.combine(torch.cat([outputs, context], 1))
        return combined.tanh()

    def attend(self, queries: Tensor, encoded: EncoderOutput) -> Attention:
        """Attend to `encoded` with `queries`, (batch, query_count, hidden)."""
        weights = torch.baddbmm(encoded.padding_mask, queries, encoded.keys.transpose(1, 2)).softmax(-1)
        return Attention(weights @ encoded.keys, weights, encoded.copy_ids.expand_as(weights))

    def compute_logits(self, outputs: Tensor, attention: Attention) -> Tensor:
        """Return logits for the decoder's `outputs`, (rows, hidden).

        If the vocabularies share tokens, a gate mixes in the tokens that are attended to (See et al., 2017).
        """
        combined = self._combine_context(outputs, attention.context)
        logits: Tensor = self.head(combined)
        if self.copy_gate is None:
            return logits
        copy_gate: Tensor = self.copy_gate(combined).sigmoid()
        copied = (attention.weights * copy_gate * (attention.copy_ids != UNKNOWN_ID)).float()
        generated = logits.float().softmax(1) * (1 - copied.sum(1, keepdim=True)).clamp(min=1e-6)
        return (generated.scatter_add(1, attention.copy_ids, copied) + 1e-12).log()

    def decode_step(self, previous_ids: Tensor, state: Tensor, encoded: EncoderOutput) -> tuple[Tensor, Tensor, Tensor]:
        """Advance every hypothesis by one token. `previous_ids` is (batch * hypothesis_count,).

        Return the logits, the new state, and the attention weights: (batch, hypothesis_count, time).
        """
        outputs, state = self.decoder(self.previous(previous_ids), PackedLayout.dense(1, len(previous_ids)), state)
        attention = self.attend(outputs.view(len(encoded.keys), -1, outputs.shape[1]), encoded)
        logits = self.compute_logits(outputs, Attention(*(tensor.flatten(0, 1) for tensor in attention)))
        return logits, state, attention.weights
