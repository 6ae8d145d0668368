def time_series(*a):
    return {}


def infer(*a):
    pass
