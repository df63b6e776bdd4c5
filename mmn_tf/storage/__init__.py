"""Generic I/O: the data directory, atomic writes, JSON and .npz files, and downloads."""
