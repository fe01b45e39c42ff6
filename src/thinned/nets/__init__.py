"""What a net is, whichever engine trains it: its shape, its activations and its losses."""
