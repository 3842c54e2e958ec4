def check(*args):
    raise NotImplementedError
