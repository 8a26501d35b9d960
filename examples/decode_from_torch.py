"""Take a PyTorch decode step to native code, and hold its results against PyTorch's.

It needs `torch` and `torch-mlir`.
"""

import native
import numpy as np
import torch
from torch_mlir import fx, ir, passmanager

import insitu

HEADS, LENGTH, WIDTH = 4, 128, 16
MODEL = HEADS * WIDTH


class Step(torch.nn.Module):
    """One token of attention."""

    def __init__(self):
        super().__init__()
        self.into, self.out = torch.nn.Linear(MODEL, 3 * MODEL), torch.nn.Linear(MODEL, MODEL)

    def forward(self, x, keys, values, position):
        q, k, v = self.into(x).view(3, HEADS, 1, WIDTH)
        keys, values = keys.index_copy(1, position, k), values.index_copy(1, position, v)
        scores = q @ keys.transpose(1, 2) / WIDTH**0.5
        weights = scores.masked_fill(torch.arange(LENGTH) > position, -1e30).softmax(-1)
        return x + torch.tanh(self.out((weights @ values).view(1, MODEL))), keys, values


torch.manual_seed(0)
step = Step().requires_grad_(False)
expected = torch.randn(1, MODEL), *(torch.zeros(HEADS, LENGTH, WIDTH) for _ in range(2))
module = fx.export_and_import(step, *expected, torch.tensor([0]), output_type="linalg-on-tensors")

# PyTorch has no donation, so say it as JAX does: these arguments hold results 1 and 2.
with module.context:
    donated = "[{}, {tf.aliasing_output = 1 : i32}, {tf.aliasing_output = 2 : i32}, {}]"
    module.body.operations[0].attributes["arg_attrs"] = ir.Attribute.parse(donated)

options = insitu.Options(fuse=True, keep_arguments=True, dealloc=True, copy_op="linalg.copy")
done = insitu.bufferize(module, options)
print(f"{done.report.status}: {done.report.cost.copied:,} bytes copied in each step")

with module.context:  # the scatters are still torch-mlir's ops, now on memrefs
    buffers = ir.Module.parse(done.to_text(generic=True))
    to_loops = "builtin.module(func.func(tm-tensor-to-loops))"
    passmanager.PassManager.parse(to_loops).run(buffers.operation)
    compiled = native.build(buffers.operation.get_asm(print_generic_op_form=True))

x, keys, values = (each.numpy().copy() for each in expected)
for token in range(8):
    expected = step(*expected, torch.tensor([token]))
    arguments = x, keys, values, np.array([token])
    x, new_keys, new_values = native.call(compiled, arguments, ranks=[2, 3, 3])
    assert new_keys is keys and new_values is values  # updated where they lie
    for ours, theirs in zip((x, keys, values), expected, strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-3, atol=1e-4)
print("8 native steps match PyTorch")
