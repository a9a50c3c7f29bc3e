"""A test's own Redis server."""

import secrets
import subprocess

import redis

from datatrans_console.demo.private_postgres import find_free_port
from tests.support.waiting import wait_for


class RedisServer:
    def __init__(self, folder):
        self.folder = folder
        self.port, self.password = find_free_port(), secrets.token_hex(8)
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url)
        folder.mkdir(parents=True)
        settings = f"bind 127.0.0.1\nport {self.port}\nrequirepass {self.password}\nappendonly yes\nsave ''\n"
        (folder / "redis.conf").write_text(settings)
        self.start()

    def start(self):
        self._process = subprocess.Popen(
            ["redis-server", "redis.conf"], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        wait_for(self._answers, "Redis to start")

    def stop(self):
        self.client.close()
        self._process.kill()
        self._process.wait()

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError:
            return False
