"""What the cells of a column mean: gaps, numbers and dates as people write them.

The file readers and the encoder both come here, so that a value means the same in a file and in a frame.
"""
