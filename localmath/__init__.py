"""LocalMath: a stage means the plain serial loop, and every backend gives that loop's bits."""
