"""Short scientific programs, each checked against a published value. Run one as `python -m examples.gallery.NAME`."""
