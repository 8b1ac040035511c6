"""Muon (Jordan et al., 2024), for hardware without native bfloat16.

`torch.optim.Muon` always orthogonalizes in bfloat16. Where that is emulated, it takes longer than
the forward and backward passes together.
"""

import torch
from torch import Tensor


class Float32Muon(torch.optim.Muon):
    """The update of `torch.optim.Muon` with Nesterov momentum and `match_rms_adamw`, in float32."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for parameter in group["params"]:
            if (gradient := parameter.grad) is None:
                continue
            momentum = self.state[parameter].setdefault(
                "momentum_buffer", torch.zeros_like(gradient)
            )
            momentum.lerp_(gradient, 1 - group["momentum"])
            update = _orthogonalize_matrix(
                gradient.lerp(momentum, group["momentum"]),
                group["ns_coefficients"],
                group["ns_steps"],
            )
            parameter.mul_(1 - group["lr"] * group["weight_decay"])
            parameter.add_(update, alpha=-group["lr"] * 0.2 * max(parameter.shape) ** 0.5)


def _orthogonalize_matrix(
    matrix: Tensor, coefficients: tuple[float, float, float], step_count: int
) -> Tensor:
    """Move the singular values of `matrix` toward 1, by quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize_matrix(matrix.T, coefficients, step_count).T
    linear, cubic, quintic = coefficients
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(step_count):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix
