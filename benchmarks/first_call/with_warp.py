import warp as wp


@wp.kernel(enable_backward=False)
def saxpy(a: float, x: wp.array(dtype=float), y: wp.array(dtype=float)):
    i = wp.tid()
    y[i] = a * x[i] + y[i]


def run(x, y):
    wp.launch(saxpy, len(x), [2.0, x, y], device="cpu")
