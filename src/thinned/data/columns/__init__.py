"""Tables to matrices of features. Each kind of column has a class; `rules.py` chooses, `encoder.py` assembles."""
