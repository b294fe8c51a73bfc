"""Remote control of a client library, so that each scenario is written once for all languages.

A driver is a small program in `clients/` whose argument is the bootstrap address. It reads one
command a line, as words, and answers `ok [WORD]...` or `error NAME`. The methods below define the
commands.
"""

from pathlib import Path

from harness.observer import Record
from harness.process import Process


class ClientError(Exception):
    """The library reported an error; the message is the library's name for it."""


class Driver(Process):
    def use_tls(self, folder: Path) -> None:
        """Has later clients trust a folder that ktrial made, and show its certificate if asked."""
        self._call("tls", str(folder))

    def log_in(self, user: str, password: str) -> None:
        """Has later clients log in by SCRAM-SHA-512. It follows `use_tls`."""
        self._call("login", user, password)

    def init(self, transactional_id: str, codec: str = "none") -> None:
        """Replaces the driver's producer with a new transactional one."""
        self._call("init", transactional_id, codec)

    def begin(self) -> None:
        self._call("begin")

    def send(self, topic: str, key: str, value: str, partition: int = 0) -> int:
        """Waits for the acknowledgement, and returns the record's offset."""
        (offset,) = self._call("send", topic, str(partition), key, value)
        return int(offset)

    def commit(self) -> None:
        self._call("commit")

    def abort(self) -> None:
        self._call("abort")

    def assign(self, topic: str, isolation: str) -> None:
        """Starts to read a topic of one partition from its beginning."""
        self._call("assign", topic, isolation)

    def poll(self) -> list[Record]:
        """Waits for one record or more, which come as `OFFSET:KEY:VALUE`."""
        fields = (word.split(":") for word in self._call("poll"))
        return [Record(int(offset), key, value) for offset, key, value in fields]

    def work(self, transactional_id: str, group: str, topic: str, group_protocol: str) -> None:
        """Becomes a worker: a producer, and a read_committed member of the group.

        A classic member is static where the library allows, so that its successor need not wait.
        The consumer protocol would refuse that successor until the session had timed out.
        """
        self._call("work", transactional_id, group, topic, group_protocol)

    def relay(self, topic: str) -> list[str]:
        """Takes a worker through one transaction, up to but not including its commit.

        It consumes one to five records, writes them to `topic` with their values in upper case,
        adds their offsets to the transaction, waits for all that, and returns their keys.
        """
        return self._call("relay", topic)

    def poll_until(self, key: str) -> list[Record]:
        records = self.poll()
        while records[-1].key != key:
            records += self.poll()
        return records

    def _call(self, *command: str) -> list[str]:
        self.write_line(" ".join(command))
        match self.read_line().split():
            case ["ok", *words]:
                return words
            case ["error", *name]:
                raise ClientError(" ".join(name))
            case answer:
                raise ValueError(f"the driver answered {command[0]} with {answer}")
