"""DeLiVR's equations against plain dense versions of them."""

import math

import pytest
import torch

from derain_core.video import lie
from derain_core.video.attention import KEY, TOKEN, LieBlock, Tokens

ANGLES = torch.tensor([-0.5, -0.1, 0.0, 0.2, 0.45])


def matrix(angle):
    return torch.linalg.matrix_exp(torch.tensor([[0.0, -angle], [angle, 0.0]]))


def gap(first, second):
    """Eq. 11, from the eigenvalues e^±iθ of the relative rotation."""
    return torch.linalg.eigvals(matrix(first).T @ matrix(second)).log().abs().max()


@pytest.mark.parametrize("angle", [-3.0, -0.4, 0.0, 1e-3, 2.0])
def test_exp_is_the_matrix_exponential_and_log_undoes_it(angle):
    torch.testing.assert_close(lie.exp(torch.tensor(angle)), matrix(angle))
    assert lie.log(matrix(angle)).item() == pytest.approx(angle, abs=1e-5)


def test_the_angle_is_bounded_and_otherwise_unchanged():
    assert torch.rad2deg(lie.bounded(torch.tensor([-50.0, 50.0]))).tolist() == pytest.approx([-35, 35])
    assert lie.bounded(torch.tensor([0.01, -0.6])).tolist() == pytest.approx([0.01, -0.6])


def test_velocity_and_its_penalty():
    angles = torch.tensor([0.1, -0.2, 3.0, -3.0, 0.0])
    speeds = torch.stack([gap(angles[t - 1], angles[t]) for t in range(1, 5)])
    torch.testing.assert_close(lie.velocity(angles), speeds)
    torch.testing.assert_close(
        lie.velocity_penalty(angles), speeds.mean() / 2 + (speeds[1:] - speeds[:-1]).abs().mean() / 2
    )


def dense_window(block, features, positions):
    """One window (5×L×C, 5×L×2) through Eqs. 5 to 17, with the bias as a matrix."""
    length, normed = features.shape[1], block.norm(features)
    flat = (positions - positions.mean(1, keepdim=True)) / (block.window * TOKEN / 2)
    unit = torch.nn.functional.normalize(torch.cat([flat, torch.ones(5, length, 1)], -1), dim=-1)
    rotated = [unit[t] @ torch.block_diag(matrix(ANGLES[t]), torch.ones(1, 1)).T for t in range(5)]
    heads = []
    for head in range(block.heads):
        query, logits = block.query(normed[2]).chunk(block.heads, -1)[head], []
        for s in range(5):
            bias = rotated[2] @ rotated[s].T * (block.bias != "none")
            bias = bias - 0.5 * gap(ANGLES[2], ANGLES[s]) * (block.bias in ("time", "full"))
            if block.bias == "full":
                bias = bias * math.exp(-abs(2 - s) / 2) - (math.inf if abs(2 - s) > block.band else 0)
            key = block.key(normed[s]).chunk(block.heads, -1)[head]
            logits.append(query @ key.T / math.sqrt(KEY) + block.bias_scale[head] * bias)
        heads.append(torch.cat(logits, 1).softmax(1) @ block.value(normed.flatten(0, 1)).chunk(block.heads, -1)[head])
    attended = features[2] + block.out(torch.cat(heads, 1))
    return attended + block.mlp(attended)


@pytest.mark.parametrize("band", [1, 2])
@pytest.mark.parametrize("bias", ["none", "space", "time", "full"])
def test_fused_attention_equals_the_dense_equations(bias, band):
    torch.manual_seed(0)
    block = LieBlock(64, window=4, band=band, bias=bias)
    tokens = Tokens(torch.randn(1, 5, 64, 8, 12), 20 * torch.randn(1, 5, 2, 8, 12), ANGLES[None])
    fused = block(tokens.features[:, 2], tokens)

    def window(maps):
        return maps[0, ..., 4:8, 4:8].flatten(-2).mT

    torch.testing.assert_close(window(fused), dense_window(block, window(tokens.features), window(tokens.positions)))
