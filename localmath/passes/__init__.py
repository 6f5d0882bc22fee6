"""One pass a file or folder. `pipelines.py` is the table of contents."""
