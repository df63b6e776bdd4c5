"""`make bench`: our rates beside stock Keras and PyTorch on this machine."""
