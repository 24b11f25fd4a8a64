"""The HMM alignment model of Vogel et al. (1996), with the null states of Och and Ney (2003).

Each word of one side comes from a word of the other, or from none. Where it comes from depends on
the jump from where the last such word did.
"""

import numpy as np

from cemat.common.compiled import compiled
from cemat.common.ragged import Array

# Each jump from -7 to 8 words has a weight of its own, on top of the one that all jumps share.
BAND, BACK = 16, 7
_LANES, _LEAST_STATE = 8, np.float32(1e-5)
_ZERO, _ONE = np.float32(0), np.float32(1)


@compiled
def _jump(weights: Array, shared: float, values: Array, out: Array, size: int) -> None:
    """Set `out[i]` to `shared` plus the weighted sum of the band of `values` that begins at i.

    `size` is rounded up to whole vectors, since a remainder would take longer than they do.
    """
    for i in range(np.uint64(-(-size // _LANES) * _LANES)):
        total = shared
        for d in range(np.uint64(BAND)):
            total += weights[d] * values[np.uint64(i + d)]
        out[i] = total


@compiled
def forward_backward(emissions: Array, nulls: Array, jumps: Array, jump_counts: Array) -> None:
    """Replace `emissions` [j, i] with the probability that word j comes from word i.

    nulls: each word's weight of coming from no word.
    jumps: the weight of each jump in the band, and then the shared one.
    jump_counts: each one's expected count is added to it, unless it is empty.
    """
    words, size = emissions.shape
    # State k has last come from word k - 1, or from the start. Word `size` is the end.
    states, far, turned = size + 1, jumps[BAND], jumps[BAND - 1 :: -1].copy()
    work = np.zeros((words + 5, states + 2 * BAND), np.float32)
    norms, spread, sums, beta = work[words + 1], work[words + 2], work[words + 3], work[words + 4]
    ahead, behind = spread[BAND - BACK - 2 :], spread[BACK + 1 :]
    scales, posteriors = np.empty(words, np.float32), np.empty_like(emissions)
    for k in range(states):
        behind[k] = _ONE
    _jump(jumps, far * np.float32(states), spread, norms, states)
    for k in range(states):
        norms[k], behind[k] = _ONE / norms[k], _ZERO
    work[0, 0] = _ONE
    for j in range(words):
        before, alpha, own, total = work[j], work[j + 1], posteriors[j], _ZERO
        for k in range(states):
            ahead[k] = before[k] * norms[k]
            total += ahead[k]
        _jump(turned, far * total, spread, sums, size)
        total = nulls[j]
        for i in range(size):
            own[i] = sums[i] * emissions[j, i]
            total += own[i]
        scales[j] = scale = _ONE / total
        alpha[0] = before[0] * nulls[j] * scale
        for i in range(size):
            alpha[i + 1] = (before[i + 1] * nulls[j] + own[i]) * scale
    spread[:] = _ZERO
    behind[size] = _ONE
    _jump(jumps, far, spread, beta, states)
    total = behind[size] = _ZERO
    for k in range(states):
        beta[k] *= norms[k]
        total += beta[k] * work[words, k]
    for k in range(states):
        beta[k] /= total
    used = np.zeros(BAND + 1, np.float32)
    for j in range(words - 1, -1, -1):
        before, own, total = work[j], posteriors[j], _ZERO
        for i in range(size):
            behind[i] = emissions[j, i] * beta[i + 1] * scales[j]
            emissions[j, i] = own[i] * beta[i + 1] * scales[j]
            total += behind[i]
        for k in range(np.uint64(states * (len(jump_counts) > 0))):
            weight = before[k] * norms[k]
            if weight > _LEAST_STATE:
                used[BAND] += weight * total
                for d in range(np.uint64(BAND)):
                    used[d] += weight * spread[k + d]
        _jump(jumps, far * total, spread, sums, states)
        for k in range(states):
            beta[k] = sums[k] * norms[k] + beta[k] * nulls[j] * scales[j]
    for d in range(len(jump_counts)):
        jump_counts[d] += used[d] * jumps[d]
