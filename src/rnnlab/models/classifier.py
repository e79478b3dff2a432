"""A sequence classifier: a recurrent network, alone or in an ensemble with an n-gram SVM."""

import torch
from torch import Tensor

from rnnlab.backends.packing import PackedLayout
from rnnlab.config.schema import ModelConfig
from rnnlab.models.embeddings import FeatureEmbedding, TokenEmbedding
from rnnlab.models.ensemble import EnsembleWeights
from rnnlab.models.ngram_svm import NgramSVM
from rnnlab.models.sequence import SequenceModel


class Classifier(SequenceModel):
    """`forward` is the network alone: trained beside an SVM that fits the training split, it would learn nothing."""

    def __init__(self, config: ModelConfig, input: TokenEmbedding | FeatureEmbedding, class_count: int) -> None:
        super().__init__(config, input, class_count, pooled=True)
        has_svm = config.ngrams and isinstance(input, TokenEmbedding)
        self.ngrams = NgramSVM(config.ngrams, class_count, bool(config.pretrained)) if has_svm else None

    def compute_component_logits(self, inputs: Tensor, layout: PackedLayout) -> Tensor:
        """Return the network's logits and any SVM's margins, as (batch_size, class_count, component_count)."""
        components = [self(inputs, layout)[0]]
        if self.ngrams:
            components.append(self.ngrams(inputs, layout))
        return torch.stack(components, 2)

    def combine_logits(self, component_logits: Tensor) -> Tensor:
        """Return the model's logits, (batch_size, class_count), from those of its components."""
        if not self.ngrams:
            return component_logits[..., 0]
        device = component_logits.device
        return component_logits @ self.ngrams.ensemble_weights.to(device) + self.ngrams.offsets.to(device)

    def set_ensemble_weights(self, weights: EnsembleWeights) -> None:
        assert self.ngrams
        self.ngrams.ensemble_weights[:] = weights.components
        self.ngrams.offsets[:] = weights.offsets


class MultiLabelClassifier(Classifier):
    """Predicts each label whose logit reaches its threshold. The thresholds are fitted on validation."""

    thresholds: Tensor  # (label_count,)
    component_thresholds: Tensor  # (label_count, 2): for scoring the network alone, and the SVM alone

    def __init__(self, config: ModelConfig, input: TokenEmbedding | FeatureEmbedding, class_count: int) -> None:
        super().__init__(config, input, class_count)
        self.register_buffer("thresholds", torch.zeros(class_count))
        self.register_buffer("component_thresholds", torch.zeros(class_count, 2))
