"""The count of visits, which is in Redis if the shop has one."""

import os
import socket


def count_visit() -> int | None:
    """The new count, or None while Redis is away. The shop sells without it."""
    if "REDIS_HOST" not in os.environ:
        return None
    try:
        with socket.create_connection((os.environ["REDIS_HOST"], int(os.environ["REDIS_PORT"])), timeout=5) as redis:
            redis.sendall(f"AUTH {os.environ['REDIS_PASSWORD']}\r\nINCR visits\r\nQUIT\r\n".encode())
            _, count, _ = redis.makefile().read().split()
            return int(count.removeprefix(":"))
    except (OSError, ValueError):
        return None
