"""Files to frames and arrays. `reading.py` is the way in."""
