"""Memory on devices, views and copies of it, and other libraries' arrays.

A `Memory` is one of a driver's buffers, with a record of the queued work that uses it. A `Window`
is an offset, a shape and strides, and a `View` is a memory seen through one: a `pk.Array` is that.
"""
