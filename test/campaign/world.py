"""Plays a scenario: the real supervisor, wired as in motion_node, between faulty links."""

import random
from functools import partial

import numpy as np

from campaign import scenario as settings
from campaign.geometry import FINGERS, JOINTS
from campaign.network import Events, Link
from campaign.plant import Plant
from campaign.policy_side import CAMERAS, FRAME_PERIOD_NS, PolicySide
from campaign.record import ArmRecord, Chunk, Record, Sample, Sent
from campaign.robot import config_for
from campaign.task import task_done
from vla_ros.errors import MessageError
from vla_ros.messages import standard
from vla_ros.messages.inputs import nanoseconds
from vla_ros.messages.trajectory import Trajectory
from vla_ros.motion.link import HEARTBEAT_PERIOD_NS
from vla_ros.motion.supervisor import UPDATE_PERIOD_NS, RefusedError, Supervisor

_STATUS_REPEAT_S, _COMMAND_PERIOD_S = 0.2, 0.01


class World:
    def __init__(self, scenario):
        self.record = record = Record([ArmRecord() for _ in range(scenario.arms)])
        self._scenario, self._events = scenario, Events(scenario.clocks)
        events, config = self._events, config_for(scenario)
        self._supervisor = Supervisor(config)
        self._status, self._status_t, self._readings = None, 0.0, {}
        self._plants = [Plant(i, scenario, events, arm) for i, arm in enumerate(record.arms)]

        link = partial(Link, scenario=scenario, events=events)
        chunks = link("chunks", receive=self._on_chunk)
        beats = link("heartbeat", receive=self._on_heartbeat)
        self._policy = PolicySide(scenario, config, events, record, chunks.send, beats.send)
        self._links = {"status": link("status", receive=self._policy.on_status)}
        for arm, plant in enumerate(self._plants):
            self._links[f"commands{arm}"] = link(f"commands{arm}", receive=plant.receive)
            names = [f"{s}{arm}>{to}" for s in ("joints", "force") for to in ("motion", "policy")]
            for name in (*names, f"scaling{arm}>motion"):
                self._links[name] = link(name, receive=partial(self._on_sample, name, arm))
        for name in CAMERAS:
            self._links[name] = link(name, receive=partial(self._on_sample, name, 0), delay_s=0.012)
        self._schedule()

    def play(self):
        scenario, record = self._scenario, self.record
        while record.end < scenario.duration_s:
            record.end = min(record.end + 0.5, scenario.duration_s)
            self._events.run(record.end)
            if scenario.benign and task_done(scenario, record):
                break
        return record

    def _schedule(self):
        scenario, events, rng = self._scenario, self._events, random.Random(self._scenario.seed)
        timers = [
            (scenario.cycle_s, self._cycle),
            (UPDATE_PERIOD_NS / 1e9, self._update),
            (HEARTBEAT_PERIOD_NS / 1e9, self._policy.beat),
            *[(FRAME_PERIOD_NS / 1e9, partial(self._film, camera)) for camera in CAMERAS],
            *[(_COMMAND_PERIOD_S, self._stream)] * scenario.forward,
            *[(0.01, self._send_scaling)] * (scenario.slider is not None),
        ]
        for period_s, action in timers:
            events.every(period_s, period_s * rng.random(), action)
        for t, name in [(settings.FIRST_START_S, "start"), *scenario.calls]:
            events.at(t, self._call, name)
        for fault in scenario.of("clock"):
            events.at(fault.start, self._set_clock, fault.target, round(fault.amount * 1e9))

    def _set_clock(self, which, step_ns):
        self._events.set_clock(which, step_ns)
        if which in ("host", "all"):
            self._supervisor.on_clock_step(step_ns, self._events.clock_ns())

    def _publish(self, name, clock, *payload):
        self._links[name].send(self._events.t, self._events.clock_ns(clock), *payload)

    def _film(self, camera):
        self._publish(camera, "camera", None, None)

    def _send_scaling(self):
        for arm, plant in enumerate(self._plants):
            self._publish(f"scaling{arm}>motion", "host", plant.scale, 100 * plant.scale)

    def _cycle(self):
        for arm, plant in enumerate(self._plants):
            joints, wrench, contact = plant.cycle()
            readings = {
                f"joints{arm}": (joints, [*joints.tolist(), plant.finger]),
                f"force{arm}": (contact, wrench),
            }
            for name, reading in readings.items():
                for fault in self._scenario.faults:
                    if fault.target == name and fault.on(self._events.t):
                        if fault.kind == "stuck":
                            reading = self._readings[name]
                        elif fault.kind == "not_finite":
                            reading = (np.nan * reading[0], [np.nan] * len(reading[1]))
                self._readings[name] = reading
                for to in ("motion", "policy"):
                    self._publish(f"{name}>{to}", "driver", *reading)

    def _on_sample(self, name, arm, sampled, stamp_ns, truth, values):
        now_ns, sensors = self._events.clock_ns(), self._supervisor.limbs[arm].sensors
        sample = Sample(self._events.t, sampled, stamp_ns, (stamp_ns - now_ns) / 1e9, truth)
        self.record.samples[name].append(sample)
        if name in CAMERAS:
            self._policy.on_frame(name, stamp_ns)
        elif name.startswith("scaling"):
            self._supervisor.on_speed_scaling(arm, values, now_ns)
        elif name.startswith("joints"):
            message = (f"/joints{arm}", stamp_ns, (*JOINTS[arm], FINGERS[arm]), values)
            if name.endswith("motion"):
                sensors.add_joints(*message, now_ns)
            else:
                self._policy.on_joints(*message)
        elif name.endswith("motion"):
            sensors.add_wrench(stamp_ns, values, now_ns)
            if self._supervisor.overloaded:
                self._update()
        elif arm == 0:
            self._policy.on_wrench(stamp_ns, values)

    def _on_heartbeat(self, heartbeat, sent):
        self.record.heartbeats.append((self._events.t, sent))
        self._supervisor.on_heartbeat(heartbeat, self._events.clock_ns())

    def _on_chunk(self, message, serial, malformed, first):
        now_ns, stamp_ns = self._events.clock_ns(), nanoseconds(message.header.stamp)
        chunk = Chunk(self._events.t, serial, stamp_ns, (stamp_ns - now_ns) / 1e9, malformed, first)
        self.record.chunks.append(chunk)
        try:
            self._supervisor.on_chunk(Trajectory.from_message(message), now_ns)
        except MessageError as error:
            self._supervisor.on_bad_chunk(error, now_ns)
        self._update()

    def _call(self, name):
        supervisor, t, now_ns = self._supervisor, self._events.t, self._events.clock_ns()
        try:
            if name == "halt":
                supervisor.on_halt(True, now_ns)
            elif name == "instruction":
                supervisor.on_instruction(f"fetch it at {t}", now_ns)
                self._policy.on_instruction(f"fetch it at {t}")
            else:
                getattr(supervisor, name)(now_ns)
        except RefusedError:
            return
        self.record.calls.append((t, name, now_ns))
        self._update()

    def _update(self):
        t, commands = self._events.t, self._supervisor.update(self._events.clock_ns())
        for arm, command in enumerate(commands):
            if command.trajectory is not None and not self._scenario.forward:
                message = standard.joint_trajectory("", 0, command.for_controller()).deserialise()
                points = [[p.positions, p.velocities, p.accelerations] for p in message.points]
                points = [[row if len(row) else np.zeros(6) for row in each] for each in points]
                offsets_s = [nanoseconds(point.time_from_start) / 1e9 for point in message.points]
                self._command(arm, message, Sent(t, np.array(points), np.array(offsets_s)))
            if command.gripper is not None:
                self.record.arms[arm].grips.append((t, command.gripper))
                self._plants[arm].finger_target = command.gripper
        status = self._supervisor.status()
        if str(status) != str(self._status):
            self.record.states.append((t, str(status)))
        if status != self._status or t - self._status_t >= _STATUS_REPEAT_S:
            self._links["status"].send(status)
            self._status, self._status_t = status, t

    def _stream(self):
        for arm in range(self._scenario.arms):
            if (position := self._supervisor.stream(arm, self._events.clock_ns())) is not None:
                self._command(arm, position, Sent(self._events.t, np.array([[position]])))

    def _command(self, arm, message, sent):
        self.record.arms[arm].sent.append(sent)
        self._links[f"commands{arm}"].send(message, sent)
