import taichi as ti

ti.init(ti.cpu)


@ti.kernel
def saxpy(a: ti.f32, x: ti.types.ndarray(ti.f32, 1), y: ti.types.ndarray(ti.f32, 1)):
    for i in range(x.shape[0]):
        y[i] = a * x[i] + y[i]


def run(x, y):
    saxpy(2.0, x, y)
