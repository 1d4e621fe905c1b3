"""Synthetic frames, and torchgmm's model with given parameters."""

import numpy as np
import torch
import torchgmm.bayes.gmm


def frames(n_frames: int, n_features: int, seed: int) -> np.ndarray:
    """Overlapping, correlated clusters, as cepstra have."""
    random = np.random.default_rng(seed)
    centres = random.standard_normal((32, n_features))[random.integers(32, size=n_frames)]
    mixing = np.eye(n_features) + 0.5 * random.standard_normal((n_features, n_features)) / np.sqrt(n_features)
    return (centres + random.standard_normal((n_frames, n_features)) @ mixing).astype(np.float32)


def torchgmm_module(covariance_type: str, weights: np.ndarray, means: np.ndarray, roots: np.ndarray) -> torch.nn.Module:
    """`roots` are the Cholesky factors of the precisions."""
    config = torchgmm.bayes.gmm.GaussianMixtureModelConfig(*means.shape, covariance_type)
    module = torchgmm.bayes.gmm.GaussianMixtureModel(config)
    module.component_probs.copy_(torch.from_numpy(weights))
    module.means.copy_(torch.from_numpy(means))
    module.precisions_cholesky.copy_(torch.from_numpy(roots))
    return module
