"""Remote control of Apache Flume, one call at a time. Settings have Flume's own names."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness import builds
from harness.catalog import FLUME_VERSION
from harness.driver import Driver
from harness.observer import until

# Flume's file sink writes through Hadoop, even to a local folder.
_HADOOP_VERSION = "3.4.1"

Settings = dict[str, object]


class Channel:
    def __init__(self, agent: "Agent", name: str) -> None:
        self._agent = agent
        self.name = name

    @contextmanager
    def transaction(self, ending: str = "commit") -> Iterator[None]:
        """Ends with a commit or a rollback. As Flume asks, a failed commit is rolled back."""
        self._call("begin")
        try:
            yield
            self._call(ending)
        except Exception:
            if ending == "commit":
                self._call("rollback")
            raise
        finally:
            self._call("close")

    def put(self, body: str, **headers: object) -> None:
        self._call("put", body, *_words(headers))

    def poll(self) -> list[str]:
        """Takes once, and returns the event's body if there was one."""
        return self._call("take")

    def take(self, count: int) -> list[str]:
        """Waits for so many events, and returns their bodies."""
        bodies: list[str] = []
        for _ in until(lambda: len(bodies) == count, f"{count} events in {self.name}"):
            bodies.extend(self.poll())
        return bodies

    def drain(self) -> list[str]:
        """Commits the taking of all that a memory channel holds."""
        with self.transaction():
            return [body for [body] in iter(self.poll, [])]

    def _call(self, command: str, *words: str) -> list[str]:
        return self._agent._call(command, self.name, *words)


class Agent(Driver):
    def __init__(self) -> None:
        versions = f"flume.version={FLUME_VERSION}", f"hadoop.version={_HADOOP_VERSION}"
        super().__init__(*builds.java("FlumeAgent", *versions))

    def channel(self, name: str, settings: Settings) -> Channel:
        self._call("channel", name, *_words(settings))
        return Channel(self, name)

    def memory_channel(self, name: str, capacity: int = 100) -> Channel:
        """It never waits for room, or for an event."""
        size = {"capacity": capacity, "transactionCapacity": capacity}
        return self.channel(name, {"type": "memory", "keep-alive": 0, **size})

    def source(self, channels: list[Channel], settings: Settings, *, runs: bool = False) -> None:
        """A source that runs has Flume's own thread. Any other waits for `step_source`."""
        self._call("source", ",".join(channel.name for channel in channels), *_words(settings))
        self._call("run-source" if runs else "start-source")

    def sink(self, channel: Channel, settings: Settings) -> None:
        self._call("sink", channel.name, *_words(settings))

    def step_source(self) -> None:
        self._call("step-source")

    def step_sink(self) -> None:
        self._call("step-sink")


def _words(settings: Settings) -> list[str]:
    return [f"{name}={value}" for name, value in settings.items()]
