"""What policy_node does, with the real timeline and scheduler around the scripted policy."""

import itertools
from dataclasses import replace
from math import inf

import numpy as np

from campaign import policy
from campaign.geometry import JOINTS
from campaign.record import signed
from campaign.scenario import HOSTILE, MALFORMED, MAX_AGE_S
from vla_ros.contract import Action, Camera, Contract, Force, SecondArm
from vla_ros.inference.scheduler import Scheduler
from vla_ros.messages import standard
from vla_ros.timeline import Frame, Timeline

FRAME_PERIOD_NS = 50_000_000
CAMERAS = ("scene", "wrist")


class PolicySide:
    """After a death it comes back as a new process, which remembers nothing."""

    def __init__(self, scenario, config, events, record, send_chunk, send_heartbeat):
        self._scenario, self._config, self._events, self._record = scenario, config, events, record
        self._send_chunk, self._send_heartbeat = send_chunk, send_heartbeat
        self._rng, self._serials = np.random.default_rng([scenario.seed, 9]), itertools.count(1)
        self._contract = Contract(
            cameras=[Camera(name=name) for name in CAMERAS],
            state_joints=policy.joints_of(scenario.arms),
            frame_period_ns=FRAME_PERIOD_NS,
            history=2,
            history_skip=2,
            decision_skip=3,
            action_skip=2,
            force=Force(),
            action=Action(
                space="joint_absolute",
                joints=JOINTS[0],
                second_arm=SecondArm(joints=JOINTS[1]) if scenario.arms > 1 else None,
                chunk_length=policy.STEPS,
            ),
        )
        self._restart()
        self._deaths = scenario.of("death")
        for death in self._deaths:
            events.at(death.start, self._restart)

    def on_frame(self, camera, stamp_ns, pixels):
        frame = Frame(lambda: pixels, pixels.tobytes())
        self._take(self._timeline.add_frame, f"/{camera}", stamp_ns, frame)

    def on_joints(self, *message):
        self._take(self._timeline.add_joints, *message)

    def on_wrench(self, *message):
        self._take(self._timeline.add_sample, "force", *message)

    def on_instruction(self, instruction):
        if not self._has("death"):
            self._timeline.instruction = self._instruction = instruction

    def on_status(self, status):
        if self._instruction is None and status.instruction is not None:
            self.on_instruction(status.instruction)
        if not self._has("death"):
            self._scheduler.on_status(status)

    def beat(self):
        if not self._has("death"):
            self._advance()
            heartbeat = self._scheduler.heartbeat(self._events.clock_ns())
            self._send_heartbeat(heartbeat, self._events.t)

    def _restart(self):
        self._timeline = Timeline(self._contract, self._config)
        self._scheduler = Scheduler(self._timeline, self._config)
        self._instruction = None
        self._end_outages()

    def _has(self, *kinds):
        faults = self._scenario.faults
        return next((f for f in faults if f.kind in kinds and f.on(self._events.t)), None)

    def _take(self, add, *message):
        if not self._deaths or not self._has("death"):
            add(*message, self._events.clock_ns())
            self._advance()

    def _advance(self):
        events = self._events
        for snapshot in self._timeline.advance(events.clock_ns()):
            self._scheduler.offer(snapshot)
        if snapshot := self._scheduler.take(events.clock_ns()):
            done = events.t + self._scenario.inference_s * self._rng.uniform(0.8, 1.2)
            if hang := self._has("hang"):
                done = max(done, hang.end)
                self._record.outages.append([events.t + MAX_AGE_S, inf])
            events.at(done, self._finish, self._scheduler, snapshot)

    def _finish(self, scheduler, snapshot):
        if scheduler is not self._scheduler:
            return
        self._end_outages()
        if crash := self._has("crash"):
            self._record.outages.append([self._events.t, inf])
        if scheduler.finish("the model failed" if crash else ""):
            chunk = policy.act(snapshot.observation(), self._scenario)
            fault = self._has(*MALFORMED, *HOSTILE)
            chunks = policy.corrupt(chunk, fault.kind, self._rng) if fault else [chunk]
            for count, each in enumerate(chunks):
                self._events.at(self._events.t + count / 500, self._publish, each, fault)
        self._advance()

    def _end_outages(self):
        for outage in self._record.outages:
            outage[1] = min(outage[1], self._events.t)

    def _publish(self, chunk, fault):
        serial, rows, kind = next(self._serials), chunk.positions.copy(), fault and fault.kind
        rows[:, 6::7] = signed(rows[:, 6::7], serial)
        message = standard.joint_trajectory("", 0, replace(chunk, positions=rows)).deserialise()
        if kind == "ragged":
            message.points[-1].positions = message.points[-1].positions[:-1]
        self._send_chunk(message, serial, kind in MALFORMED, rows[:1].reshape(-1, 7)[:, :6])
