def prior_sensitivity(*args):
    raise NotImplementedError
