"""Chooses moments from bags, and writes them with their answers as a labelled set."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from PIL import Image

from vla_ros.config import Config
from vla_ros.config.planner import INSTRUCTION, PlannerSettings
from vla_ros.errors import ConfigError, InputError, MessageError, RecordingError, suggest
from vla_ros.planner.labelled import StoredSample, StoredSet
from vla_ros.planner.labelling import rules
from vla_ros.planner.labelling.moments import BagReader, Episode, Moment
from vla_ros.planner.labelling.objects import Objects
from vla_ros.recordings.outcomes import USUAL_OUTCOMES
from vla_ros.recordings.recorded_robot import open_recorded_robot

SET_FILE = "set.json"
FACTS = ("held", "contact", "done")

_Question = tuple[dict[str, str], bool]
"""The values for the blanks, and the answer."""


@dataclass(frozen=True)
class Labelling:
    """What to label.

    Attributes:
        fact: One of `FACTS`.
        scenes: How many moments to take from each stretch that has one answer.
        contact_n: For `contact`, the force that counts as one.
        objects: For `held`, what the gripper may be asked to hold. None asks about anything.
    """

    fact: str
    scenes: int
    contact_n: float
    objects: Objects | None = None

    def check_against(self, config: Config) -> None:
        if self.fact not in FACTS:
            raise ConfigError(f"There is no label '{self.fact}'. {suggest(self.fact, FACTS)}")
        if self.objects and self.fact != "held":
            raise ConfigError("--object goes only with --fact held.")
        if self.fact == "held" and not config.grippers:
            raise ConfigError("held is read from a gripper, but the config has none.")
        if self.fact == "contact" and not config.force_sensors:
            raise ConfigError("contact is read from a force sensor, but the config has none.")
        if not self.contact_n > 0:
            raise ConfigError(f"--contact-n is {self.contact_n:g}. It must be above 0.")


class Labeller:
    """Give it each bag, and then `write` the set.

    Args:
        labelling: What to label.
        config: The robot.
        settings: For the views, and how far apart in time their frames may be.
        folder: An empty one, for the images and the set's file.

    Attributes:
        samples: Those so far.
        left_out: How many moments got no label, for each reason.
        warnings: What was wrong with bags that could still be used.
    """

    def __init__(
        self, labelling: Labelling, config: Config, settings: PlannerSettings, folder: Path
    ) -> None:
        self._labelling, self._config, self._settings = labelling, config, settings
        self._folder, self._bags = folder, 0
        self._random = random.Random(0)
        self.samples: list[StoredSample] = []
        self.left_out: Counter[str] = Counter()
        self.warnings: list[str] = []

    def add(self, path: Path) -> None:
        """Label a bag. Raises RecordingError if it cannot be used, and then adds no sample."""
        self._bags += 1
        fact = self._labelling.fact
        with open_recorded_robot(path, self._config) as (bag, robot):
            reader = BagReader(bag, robot, self._settings, fact == "held", fact == "contact")
            try:
                self.samples += list(self._samples(reader, path))
            except (InputError, MessageError, RecordingError) as error:
                raise RecordingError(f"Cannot use {path}: {str(error).rstrip('.')}.") from error
            self.warnings += [f"{path}: {warning}" for warning in bag.warnings]

    def write(self) -> None:
        stored = StoredSet(version=2, views=self._settings.views, samples=self.samples)
        (self._folder / SET_FILE).write_text(stored.model_dump_json(indent=1), encoding="utf-8")

    def _samples(self, reader: BagReader, path: Path) -> Iterator[StoredSample]:
        chosen = {
            moment.stamp_ns: (number, questions)
            for number, episode in enumerate(reader.episodes())
            for moment, questions in self._choose(episode)
        }
        for snapshot in reader.images(set(chosen)):
            try:
                views = snapshot.observation().images.values()
            except MessageError:
                self.left_out["an image cannot be decoded"] += 1
                continue
            names = [f"{self._bags}/{snapshot.stamp_ns}_{index}.png" for index in range(len(views))]
            (self._folder / str(self._bags)).mkdir(exist_ok=True)
            for name, history in zip(names, views, strict=True):
                Image.fromarray(history[-1]).save(self._folder / name)
            number, questions = chosen[snapshot.stamp_ns]
            for values, yes in questions:
                yield StoredSample(
                    images=names,
                    values=dict(values),
                    answer="yes" if yes else "no",
                    episode=f"{path}#{number}",
                )

    def _choose(self, episode: Episode) -> Iterator[tuple[Moment, list[_Question]]]:
        """Yield a few moments of each stretch, spread over it, since neighbours look alike."""
        pairs = zip(episode.moments, self._answers(episode), strict=True)
        for answer, group in groupby(pairs, key=lambda pair: pair[1]):
            if answer is None:
                continue
            stretch = [moment for moment, _ in group]
            count = min(self._labelling.scenes, len(stretch))
            for part in range(count):
                start, stop = (len(stretch) * edge // count for edge in (part, part + 1))
                moment = self._random.choice(stretch[start:stop])
                if questions := self._questions(moment, stretch[0], answer, episode.outcome):
                    yield moment, questions

    def _answers(self, episode: Episode) -> rules.Answers:
        if not episode.moments:
            return []
        if self._labelling.fact == "contact":
            return rules.contact(episode, self._labelling.contact_n)
        return rules.held(episode) if self._labelling.fact == "held" else rules.done(episode)

    def _questions(
        self, moment: Moment, first: Moment, answer: bool, outcome: str
    ) -> list[_Question]:
        """A hold of the named object is also a no for another, or the name would never matter.

        The name is from the stretch's `first` moment: a later instruction changes nothing in hand.
        """
        values = {INSTRUCTION: moment.instruction} if moment.instruction else {}
        if (objects := self._labelling.objects) is None:
            return [(values, answer)]
        named = objects.named_in(first.instruction)
        if not answer:
            return [({**values, objects.blank: named or self._random.choice(objects.names)}, False)]
        if named is None:
            self.left_out["the instruction does not name exactly one of the objects"] += 1
            return []
        if not USUAL_OUTCOMES.count(outcome):
            self.left_out["the episode did not succeed, so what is held is not known"] += 1
            return []
        other = self._random.choice([name for name in objects.names if name != named])
        return [({**values, objects.blank: named}, True), ({**values, objects.blank: other}, False)]
