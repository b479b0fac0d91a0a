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
from vla_ros.recordings.recorder.lasting import (
    Descriptions,
    RestingGrippers,
    gripper_command_topics,
    is_empty_event,
    value_topics,
)
from vla_ros.recordings.recorder.pre_roll import pre_roll_ns
from vla_ros.recordings.recorder.spool import EpisodeFile, Spool
from vla_ros.recordings.recorder.video_lead_in import VideoLeadIn, without_key_frame
from vla_ros.timeline.force import ForceHistory

# A bag goes on for this long after its episode, for the arm's braking and the outcome.
_TAIL_NS = 500_000_000
# A clock that goes back further than this has been reset, as a simulator's is between episodes.
_CLOCK_RESET_NS = 1_000_000_000


class _Episode:
    """An open bag. It notes each input's longest silence from `since_ns` on."""

    def __init__(self, start_ns: int, since_ns: int, inputs: dict[str, Stream]) -> None:
        self.file, self.start_ns, self.fault = EpisodeFile(), start_ns, ""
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
    """Gives the spool a bag for each episode that `vla/state` marks.

    A bag opens with a pre-roll, so that the episode's first observation has its whole history.

    Args:
        config: Names the topics, and sets the length of the pre-roll.
        spool: Writes the bags.
        say: Shows a sentence to the operator.
        limit: How many episodes to record, or None for no end.
        manual: Whether the caller `mark`s the states. A bag then waits for its outcome.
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
        self._state_topic = config.full_name(names.STATE)
        self._outcome_topic = config.full_name(names.OUTCOME)
        self._instruction_topic = config.full_name(names.INSTRUCTION)
        streams = [
            *config.sensors.values(),  # first, so that a stream whose topic it shares counts
            *config.cameras.values(),
            *config.joint_states.values(),
            *config.forces,
        ]
        self._offsets = {
            config.full_name(offset_topic(n)): s for n, s in config.force_sensors.items()
        }
        self._inputs: dict[str, Stream] = {s.topic: s for s in streams}
        self._pre_roll_ns = pre_roll_ns(config)
        # Longer, so that even the slowest stream has a sample from before the pre-roll.
        self._kept_ns = self._pre_roll_ns + to_ns(max(s.stale_s for s in self._inputs.values()))
        self._recent: deque[Message] = deque()
        self._video = VideoLeadIn()
        self._first_heard_ns: dict[str, int] = {}
        # The last message of each topic that stays in force however old it is. In teleoperation
        # that includes the gripper's command, which may be sent only when it changes.
        self._in_force: dict[str, Message | None] = dict.fromkeys(
            (
                *(self._instruction_topic, *self._offsets, *value_topics(config)),
                *(gripper_command_topics(config) if manual else ()),
            )
        )
        self._resting = RestingGrippers(config)
        self._descriptions = Descriptions(config)
        self._problems: dict[str, str] = {}
        if config.instruction:
            self._in_force[self._instruction_topic] = standard.string(
                self._instruction_topic, 0, config.instruction
            )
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
        return self._episode is not None and not self._episode.file.outcome

    @property
    def busy(self) -> bool:
        return self._episode is not None

    @property
    def done(self) -> bool:
        return self._begun == self._limit and not self.busy

    def add(self, message: Message) -> None:
        self.advance(message.time_ns)
        if message.time_ns < self._now_ns:  # the clock has been set back a little
            message = replace(message, time_ns=self._now_ns)
        topic = message.topic
        if topic == self._state_topic:
            self._on_state(message)
            return
        if topic == self._outcome_topic:
            self._on_outcome(message)
            return
        if is_empty_event(message):
            return
        if topic == self._descriptions.topic:
            if self._descriptions.add(message):
                self._write(message)
            return
        if topic in self._inputs:
            self._first_heard_ns.setdefault(topic, self._now_ns)
        if topic in self._in_force:
            self._in_force[topic] = message
            if self._active:  # in the tail it would be the next episode's
                self._write(message)
            return
        written = self._write(message)
        if topic in self._inputs or not written:  # no episode gets another's commands
            self._recent.append(message)

    def set_problem(self, topic: str, problem: str | None) -> None:
        """Tell the operator what is wrong with a topic, now and with each bag until it is None."""
        if problem is None:
            self._problems.pop(topic, None)
        elif problem != self._problems.get(topic):
            self._problems[topic] = problem
            self._say(f"Warning: {problem}.")

    def mark(self, name: str, text: str, now_ns: int) -> None:
        """Add an operator's text, as if it had come on one of the nodes' topics."""
        self.add(standard.string(self._config.full_name(name), now_ns, text))

    def advance(self, now_ns: int) -> None:
        """Let time pass, which ends a bag whose tail is complete."""
        if now_ns < self._now_ns - _CLOCK_RESET_NS:
            self._on_clock_reset(now_ns)
        self._now_ns = now_ns = max(now_ns, self._now_ns)
        while self._recent and self._recent[0].time_ns < now_ns - self._kept_ns:
            self._video.add(expired := self._recent.popleft())
            self._resting.add(expired)
        if self._last_ns() < now_ns and not (self._manual and self.needs_outcome):
            self.close()

    def close(self) -> None:
        """Finish the open bag, if there is one."""
        if (episode := self._episode) is None:
            return
        file, last_ns = episode.file, self._last_ns()
        if episode.end_ns is None:
            file.warnings.append("recording stopped before the episode ended")
        if not file.outcome:
            self._on_outcome(
                standard.string(self._outcome_topic, last_ns, episode.fault or "unknown")
            )
        file.duration_s = ((episode.end_ns or last_ns) - episode.start_ns) / 1e9
        file.warnings += [*episode.silences(last_ns), *self._problems.values()]
        if file.dropped:
            file.warnings.append(f"{file.dropped} messages were dropped: the disk is too slow")
        self._spool.end()
        self._episode = None

    def _on_clock_reset(self, now_ns: int) -> None:
        """End the open bag and forget the pre-roll, since a bag's times must not go back."""
        if self._episode is not None and self._episode.end_ns is None:
            self._episode.file.warnings.append("the clock went back")
        self.close()
        self._now_ns = now_ns
        self._recent.clear()
        self._video.forget_packets()
        self._resting.forget()
        self._first_heard_ns.clear()
        for topic, message in self._in_force.items():
            self._in_force[topic] = message and replace(message, time_ns=0)

    def _last_ns(self) -> int:
        """Return the time now, or the end of the open bag's tail if that has passed."""
        if self._episode is None or self._episode.end_ns is None:
            return self._now_ns
        return min(self._now_ns, self._episode.end_ns + _TAIL_NS)

    def _write(self, message: Message) -> bool:
        if self._episode is None or message.time_ns > self._last_ns():
            return False
        self._episode.hear(message.topic, message.time_ns)
        self._spool.write(self._episode.file, message)
        return True

    def _on_outcome(self, message: Message) -> None:
        if self._episode is not None:
            self._episode.file.outcome = message.deserialise().data
            self._write(replace(message, time_ns=self._last_ns()))

    def _on_state(self, message: Message) -> None:
        text = message.deserialise().data
        # `running` with a reason after it is a manual move, such as going home.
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
        file = self._episode.file
        if self._manual:
            for topic, stream in self._offsets.items():
                self._in_force[topic] = self._measure_offset(topic, stream)
        if self._in_force[self._instruction_topic] is None:
            file.warnings.append(
                f"no instruction: give --instruction, or publish {self._instruction_topic}"
            )
        first_ns = self._recent[0].time_ns if self._recent else self._now_ns
        lasting = (*self._descriptions.messages(), *self._resting.messages())
        in_force = [
            replace(message, time_ns=max(message.time_ns, first_ns))
            for message in (*lasting, *self._in_force.values())
            if message is not None
        ]
        opening = [*self._video.messages(), *in_force, *self._recent]
        opening.sort(key=lambda message: message.time_ns)
        file.warnings += [
            f"the video on {topic} had no key frame before the start, so its first frames are lost"
            for topic in without_key_frame(opening)
        ]
        for message in opening:
            self._episode.hear(message.topic, message.time_ns)
        self._spool.begin(file, opening)

    def _measure_offset(self, topic: str, stream: ForceStream) -> Message | None:
        """Tare as motion_node would have done."""
        force = ForceHistory(stream.topic, stream, self._kept_ns)
        try:
            for message in self._recent:
                if message.topic == force.name:
                    force.add_reading(*cdr.read_wrench(message.data), message.time_ns)
            return standard.wrench(topic, self._now_ns, "", force.tare_before(self._now_ns))
        except (InputError, MessageError) as error:
            self._say(f"This episode has no force offset: {error}.")
            return None
