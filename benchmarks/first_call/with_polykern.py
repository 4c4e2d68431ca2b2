import polykern as pk


@pk.kernel
def saxpy(a, x, y):
    i = pk.global_id()
    y[i] = a * x[i] + y[i]


def run(x, y):
    saxpy(2.0, x, y, ndrange=len(x))
