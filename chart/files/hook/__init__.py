"""Gives a release's RayClusters their worker counts, where there is no raydrift image.

It needs only the standard library of Python 3.9, and `reconciler.rules`, which is mounted beside
it. It decides as `raydrift run` does, and has the same exit statuses and log events. But it moves
no work: it removes the workers that Ray says are idle, and leaves the others.
"""
