"""An operator on PyTorch's tensors.

Its function is given the tensors themselves, so its results come from PyTorch's allocator and its
launches run on PyTorch's stream. While nothing is watching, it is simply called. Under a tracer or
a transform, the call goes through the dispatcher as `torch.ops.polykern.call`.

- `running` calls the function on real tensors, and `shapes` on those that have no memory.
- `forms` writes the rest of a call as the string that the dispatcher carries.
- `library` has that operator, autograd and `vmap`, and chooses the way for each call.
- `dynamo` is what `torch.compile` follows in place of a call.
"""
