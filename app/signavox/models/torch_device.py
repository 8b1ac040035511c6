"""Precision selection for a torch device, shared by training and GPU serving."""

import torch

# x86 and Arm instruction sets with bfloat16 matrix products.
_BFLOAT16_CAPABILITIES = ("avx512_bf16", "amx_bf16", "bf16")


def has_native_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has bfloat16 instructions. Emulation is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in _BFLOAT16_CAPABILITIES)
