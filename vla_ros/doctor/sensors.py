"""Checks the entries of a config's `sensors`: whether each has its field, and usable values."""

from collections import Counter
from collections.abc import Sequence
from math import isfinite

from vla_ros.config import SensorStream
from vla_ros.diagnostics.findings import Finding, sentence
from vla_ros.errors import MessageError
from vla_ros.messages.fields import FieldReader
from vla_ros.messages.standard import Message
from vla_ros.timeline.windows import Reading

# A reason may quote a message's width, so there is a limit to how many are counted apart.
_MAX_REASONS = 16
# Fewer samples than this cannot show that a sensor is stuck.
_FEWEST_TO_COMPARE = 3


class SensorCheck:
    """Reads one sensor's messages as the nodes would, and counts those that they would drop."""

    def __init__(
        self, key: str, stream: SensorStream, columns: Sequence[str], arm_joints: Sequence[str]
    ) -> None:
        """`columns` are the checkpoint's. Without any, the first usable message sets them."""
        self._key, self._stream = key, stream
        self._columns, self._arm_joints = columns, arm_joints
        self._readers: dict[str, FieldReader] = {}
        self._faults: Counter[str] = Counter()
        self._usable = self._about_others = 0
        self._last: Reading | None = None
        self._varies = False

    def add(self, message: Message, definition: str | None) -> int | None:
        """Return the message's stamp, or its arrival if it has none; None if it is no sample."""
        try:
            if message.type not in self._readers:
                self._readers[message.type] = FieldReader(self._stream, message.type, definition)
            reader = self._readers[message.type]
            self._columns = self._columns or reader.columns([message.data], self._arm_joints)
            stamp_ns, reading = reader.read(message.data, self._columns)
            if reading is not None and not isfinite(sum(reading)):
                raise MessageError("its values are not finite. Is the sensor connected and active?")
        except MessageError as error:
            known = str(error) in self._faults or len(self._faults) < _MAX_REASONS
            self._faults[str(error) if known else "other reasons"] += 1
            return None
        if reading is None:
            self._about_others += 1
            return None
        if not self._usable and reader.by_joint:
            self._faults.clear()  # they may have come from another publisher on the topic
        self._usable += 1
        self._varies |= self._last not in (None, reading)
        self._last = reading
        return message.time_ns if stamp_ns is None else stamp_ns

    def finding(self) -> Finding | None:
        """Return what is wrong, if anything is. A silent topic is reported elsewhere."""
        name = f"{self._key} on {self._stream.topic}"
        if self._faults:
            text, _, cure = self._faults.most_common(1)[0][0].partition(". ")
            count = f"{self._faults.total()} of {self._faults.total() + self._usable} samples"
            cure = sentence(cure or f"Correct the driver's output, or {self._key}.field")
            return Finding("message", f"{count} of {name} cannot be used: {text}.", cure)
        if self._about_others and not self._usable:
            text = f"{name} has none of the joints {', '.join(self._columns)}."
            return Finding("joints", text, f"Correct {self._key}.topic, or the driver's names.")
        if self._usable >= _FEWEST_TO_COMPARE and not self._varies:
            cure = "Load the sensor while doctor listens, and see that this note goes."
            return Finding("message", f"{name} never changed.", cure, note=True)
        return None
