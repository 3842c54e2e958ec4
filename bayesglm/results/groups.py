def group_effects(*args):
    raise NotImplementedError
