"""Tables to matrices of features. Each kind of column has a class; `fitting.py` chooses, `encoder.py` assembles."""
