import pytest
import torch

from signavox_training.fit.muon import Float32Muon


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_float32_muon_matches_torch_within_bfloat16_rounding(shape):
    torch.manual_seed(0)
    initial, gradients = torch.randn(shape), torch.randn(4, *shape)
    updates = []
    for optimizer_type in (torch.optim.Muon, Float32Muon):
        parameter = torch.nn.Parameter(initial.clone())
        optimizer = optimizer_type([parameter], lr=0.1, adjust_lr_fn="match_rms_adamw")
        for gradient in gradients:
            parameter.grad = gradient.clone()
            optimizer.step()
        updates.append(parameter.detach() - initial)
    expected, actual = updates
    assert (actual - expected).norm() < 0.05 * expected.norm()
