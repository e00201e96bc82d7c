"""The engine that needs no Docker and no root: the same locks, installed under the cache.

Environments share their files with each other and with the downloads, through hard links. So a sandbox never gets an
environment itself. It gets an `overlay` on it, or where the kernel allows none, one of its `copies`. The `seal` shows
whether anything has reached the shared files all the same.
"""
