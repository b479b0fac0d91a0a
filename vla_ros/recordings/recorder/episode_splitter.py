"""Cuts a stream of messages into episodes. It knows no ROS, thread or clock."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from vla_ros import names
from vla_ros.config import Config, ForceStream, Stream, to_ns
from vla_ros.errors import InputError, MessageError
from vla_ros.messages import cdr, standard
from vla_ros.messages.standard import Message
from vla_ros.messages.status import offset_topic
from vla_ros.names import absolute
from vla_ros.recordings.recorder.reach import pre_roll_ns
from vla_ros.recordings.recorder.spool import EpisodeFile, Spool
from vla_ros.timeline.force import ForceHistory

STATE, OUTCOME = f"/{names.STATE}", f"/{names.OUTCOME}"
INSTRUCTION, FORCE_OFFSET = f"/{names.INSTRUCTION}", f"/{names.FORCE_OFFSET}"
_TAIL_NS = 500_000_000


class _Episode:
    """An open bag. It notes each input's longest silence from `since_ns` on."""

    def __init__(self, start_ns: int, since_ns: int, inputs: dict[str, Stream]) -> None:
        self.take, self.start_ns, self.fault = EpisodeFile(), start_ns, ""
        self.end_ns: int | None = None
        self._inputs = inputs
        self._last_ns = dict.fromkeys(inputs, since_ns)
        self._silence_ns = dict.fromkeys(inputs, 0)

    def hear(self, topic: str, time_ns: int) -> None:
        if topic in self._inputs and time_ns > self._last_ns[topic]:
            self._silence_ns[topic] = max(self._silence_ns[topic], time_ns - self._last_ns[topic])
            self._last_ns[topic] = time_ns

    def silences(self, until_ns: int) -> list[str]:
        for topic in self._inputs:
            self.hear(topic, until_ns)
        return [
            f"no message on {topic} for {silence_ns / 1e9:.1f} s"
            for topic, silence_ns in self._silence_ns.items()
            if silence_ns > to_ns(self._inputs[topic].stale_s)
        ]


class EpisodeSplitter:
    """Gives the spool a bag for each episode that `vla/state` marks, up to `limit` of them.

    With `manual`, the caller supplies the states, and a bag waits for its outcome.
    """

    def __init__(
        self,
        config: Config,
        spool: Spool,
        say: Callable[[str], None],
        limit: int | None = None,
        manual: bool = False,
    ) -> None:
        self._config, self._spool, self._say = config, spool, say
        self._limit, self._manual = limit, manual
        streams = [
            *config.sensors.values(),  # first, so that a stream whose topic it shares counts
            *config.cameras.values(),
            *config.joint_states.values(),
            *config.forces,
        ]
        self._offsets = {absolute(offset_topic(n)): s for n, s in config.force_sensors.items()}
        self._inputs: dict[str, Stream] = {absolute(s.topic): s for s in streams}
        self._pre_roll_ns = pre_roll_ns(config)
        # Longer, so that even the slowest stream has a sample from before the pre-roll.
        self._kept_ns = self._pre_roll_ns + to_ns(max(s.stale_s for s in self._inputs.values()))
        self._recent: deque[Message] = deque()
        self._first_heard_ns: dict[str, int] = {}
        # What still holds, however long ago it was said. Teleoperation grips once, and lets it be.
        self._standing: dict[str, Message | None] = dict.fromkeys((INSTRUCTION, *self._offsets))
        for gripper in config.grippers:
            if manual and gripper.command_topic:
                self._standing[absolute(gripper.command_topic)] = None
        if config.instruction:
            self._standing[INSTRUCTION] = standard.string(INSTRUCTION, 0, config.instruction)
        self._episode: _Episode | None = None
        self._active: bool | None = None
        self._now_ns = self._begun = 0

    @property
    def ready(self) -> bool:
        """Whether an episode that began now would have its whole pre-roll."""
        heard_ns = (self._first_heard_ns.get(topic, self._now_ns) for topic in self._inputs)
        return self._now_ns - max(heard_ns) >= self._pre_roll_ns

    @property
    def needs_outcome(self) -> bool:
        return self._episode is not None and not self._episode.take.outcome

    @property
    def busy(self) -> bool:
        return self._episode is not None

    @property
    def done(self) -> bool:
        return self._begun == self._limit and not self.busy

    def add(self, message: Message) -> None:
        self.advance(message.time_ns)
        if message.time_ns < self._now_ns:  # the clock has been set back
            message = replace(message, time_ns=self._now_ns)
        topic = message.topic
        if topic == STATE:
            self._on_state(message)
            return
        if topic == OUTCOME:
            self._on_outcome(message)
            return
        if topic in self._inputs:
            self._first_heard_ns.setdefault(topic, self._now_ns)
        if topic in self._standing:
            self._standing[topic] = message
            if self._active:  # in the tail it would be the next episode's
                self._write(message)
            return
        written = self._write(message)
        if topic in self._inputs or not written:  # no episode gets another's commands
            self._recent.append(message)

    def advance(self, now_ns: int) -> None:
        self._now_ns = now_ns = max(now_ns, self._now_ns)
        while self._recent and self._recent[0].time_ns < now_ns - self._kept_ns:
            self._recent.popleft()
        if self._last_ns() < now_ns and not (self._manual and self.needs_outcome):
            self.close()

    def close(self) -> None:
        """Finish the open bag, if there is one."""
        if (episode := self._episode) is None:
            return
        take, last_ns = episode.take, self._last_ns()
        if episode.end_ns is None:
            take.warnings.append("recording stopped before the episode ended")
        if not take.outcome:
            self._on_outcome(standard.string(OUTCOME, last_ns, episode.fault or "unknown"))
        take.duration_s = ((episode.end_ns or last_ns) - episode.start_ns) / 1e9
        take.warnings += episode.silences(last_ns)
        if take.dropped:
            take.warnings.append(f"{take.dropped} messages were dropped: the disk is too slow")
        self._spool.end()
        self._episode = None

    def _last_ns(self) -> int:
        """Return the time now, or the end of the open bag's tail if that has passed."""
        if self._episode is None or self._episode.end_ns is None:
            return self._now_ns
        return min(self._now_ns, self._episode.end_ns + _TAIL_NS)

    def _write(self, message: Message) -> bool:
        if self._episode is None or message.time_ns > self._last_ns():
            return False
        self._episode.hear(message.topic, message.time_ns)
        self._spool.write(self._episode.take, message)
        return True

    def _on_outcome(self, message: Message) -> None:
        if self._episode is not None:
            self._episode.take.outcome = message.deserialise().data
            self._write(replace(message, time_ns=self._last_ns()))

    def _on_state(self, message: Message) -> None:
        text = message.deserialise().data
        # With a reason, running is an errand such as going home.
        was_active, self._active = self._active, text == "running" or text.startswith("holding")
        if self._active and not was_active:
            self.close()
            if was_active is None and not self.ready:
                self._say("An episode is already under way. Recording starts with the next one.")
            elif self._begun != self._limit:
                self._begin()
        self._write(message)
        if self._episode is not None and was_active and not self._active:
            self._episode.end_ns = self._now_ns
            self._episode.fault = text if text.startswith("fault") else ""

    def _begin(self) -> None:
        self._begun += 1
        self._episode = _Episode(self._now_ns, self._now_ns - self._pre_roll_ns, self._inputs)
        take = self._episode.take
        if self._manual:
            for topic, stream in self._offsets.items():
                self._standing[topic] = self._measure_offset(topic, stream)
        if self._standing[INSTRUCTION] is None:
            take.warnings.append(f"no instruction: give --instruction, or publish {INSTRUCTION}")
        first_ns = self._recent[0].time_ns if self._recent else self._now_ns
        standing = [
            replace(message, time_ns=max(message.time_ns, first_ns))
            for message in self._standing.values()
            if message is not None
        ]
        opening = sorted([*standing, *self._recent], key=lambda message: message.time_ns)
        for message in opening:
            self._episode.hear(message.topic, message.time_ns)
        self._spool.begin(take, opening)

    def _measure_offset(self, topic: str, stream: ForceStream) -> Message | None:
        """Tare as motion_node would have done."""
        force = ForceHistory(absolute(stream.topic), stream, self._kept_ns)
        try:
            for message in self._recent:
                if message.topic == force.name:
                    force.add_reading(*cdr.read_wrench(message.data), message.time_ns)
            return standard.wrench(topic, self._now_ns, "", force.tare_before(self._now_ns))
        except (InputError, MessageError) as error:
            self._say(f"This episode has no force offset: {error}.")
            return None
