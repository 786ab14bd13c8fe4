"""The shop's work apart from its pages: manage.py migrate|ship|cleanup."""

import signal
import sys
import time
from pathlib import Path

import psycopg2

from database import query, transaction


def migrate() -> None:
    """Applies all the new files or none. It takes no lock, since Rollfarm runs one migration at a time."""
    with transaction() as cursor:
        cursor.execute("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
        for file in sorted(Path(__file__).with_name("migrations").glob("*.sql")):
            cursor.execute("INSERT INTO migrations VALUES (%s) ON CONFLICT DO NOTHING", (file.name,))
            if cursor.rowcount:
                print(f"applying {file.name}", flush=True)
                cursor.execute(file.read_text())
    print("the database is up to date")


def ship() -> None:
    """The worker. It goes on until it is stopped."""
    # As the first process of a container, it would otherwise ignore TERM.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    while True:
        if orders := query("UPDATE orders SET shipped_at = now() WHERE shipped_at IS NULL RETURNING id"):
            print(f"orders shipped: {len(orders)}", flush=True)
        time.sleep(1)


def cleanup() -> None:
    orders = query("DELETE FROM orders WHERE shipped_at < now() - interval '1 year' RETURNING id")
    print(f"old orders removed: {len(orders)}")


COMMANDS = {command.__name__: command for command in (migrate, ship, cleanup)}

if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in COMMANDS:
        sys.exit(f"usage: manage.py {'|'.join(COMMANDS)}")
    try:
        COMMANDS[sys.argv[1]]()
    except psycopg2.Error as error:
        sys.exit(str(error).strip())
