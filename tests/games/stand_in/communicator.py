"""Who decides for the stand-in's agents: a trainer over gRPC, or a script that is recorded."""

import random
import struct
import sys
import time
from uuid import UUID

import grpc
from google.protobuf.internal.encoder import _VarintBytes
from mlagents_envs.communicator_objects import (
    agent_info_action_pair_pb2,
    brain_parameters_pb2,
    command_pb2,
    demonstration_meta_pb2,
    unity_message_pb2,
    unity_output_pb2,
    unity_to_external_pb2_grpc,
)

ENGINE = UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
PARAMETERS = UUID("534c891e-810f-11ea-a9d0-822485860400")
STATISTICS = UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")

CAPABILITIES = (
    "baseRLCapabilities", "concatenatedPngObservations", "compressedChannelMapping",
    "hybridActions", "variableLengthObservation", "multiAgentGroups",
)  # fmt: skip


class Quit(Exception):
    pass


def throw(text):
    print(f"UnityAgentsException: {text}", file=sys.stderr)
    sys.exit(3)


def described(key, task):
    sizes = {
        "num_continuous_actions": task.continuous,
        "num_discrete_actions": len(task.branches),
        "discrete_branch_sizes": task.branches,
    }
    return brain_parameters_pb2.BrainParametersProto(
        brain_name=key, is_training=True, action_spec=sizes
    )


class Communicator:
    def __init__(self, academy, port):
        self._academy, self._port, self._exchanges = academy, port, 0
        self._output = unity_output_pb2.UnityOutputProto()
        self._undescribed, self._asking, self._has_news = {}, {}, False

    def connect(self):
        channel = grpc.insecure_channel(f"localhost:{self._port}", [("grpc.enable_http_proxy", 0)])
        self._client = unity_to_external_pb2_grpc.UnityToExternalProtoStub(channel)
        hello = unity_output_pb2.UnityOutputProto(
            rl_initialization_output={
                "name": "AcademySingleton",
                "communication_version": self._academy.scene.get("version", "1.5.0"),
                "package_version": "3.0.0",
                "capabilities": dict.fromkeys(CAPABILITIES, True),
            }
        )
        given = self._exchange(hello).rl_initialization_input
        if not all(getattr(given.capabilities, name) for name in CAPABILITIES):
            throw("the trainer lacks a capability")
        self._academy.random.seed(given.seed)
        self._academy.note("greeted", seed=given.seed, areas=given.num_areas)
        first = self._exchange(None)
        if not first.HasField("rl_input"):
            throw("the handshake had no input")
        self._obey(first.rl_input)

    def subscribe(self, key, task):
        if key not in self._output.rl_output.agentInfos:
            self._output.rl_output.agentInfos[key].SetInParent()
            self._undescribed[key] = task

    def put(self, agent, info):
        self._output.rl_output.agentInfos[agent.key].value.append(info)
        self._has_news, asking = True, self._asking.setdefault(agent.key, [])
        if not info.done:
            asking.append(agent)

    def record_statistic(self, key, value, kind):
        content = struct.pack(f"<i{len(key)}sfi", len(key), key.encode(), value, kind)
        message = STATISTICS.bytes_le + struct.pack("<i", len(content)) + content
        self._output.rl_output.side_channel += message

    def decide(self):
        if not self._has_news:
            return
        output, lists = self._output, self._output.rl_output.agentInfos
        for key in [key for key in self._undescribed if lists[key].value]:
            task = self._undescribed.pop(key)
            output.rl_initialization_output.brain_parameters.append(described(key, task))
        self._fail_if_due()
        given = self._exchange(output).rl_input
        self._has_news, output.rl_output.side_channel = False, b""
        output.ClearField("rl_initialization_output")
        for agents in lists.values():
            del agents.value[:]
        for agent in (agent for agents in self._asking.values() for agent in agents):
            agent.action = [0.0] * agent.task.continuous, [0] * len(agent.task.branches)
        self._obey(given)
        for key, actions in given.agent_actions.items():
            if key not in self._asking or 0 < len(actions.value) < len(self._asking[key]):
                throw(f"the actions for {key} do not match its agents")
            for agent, action in zip(self._asking[key], actions.value, strict=False):
                agent.action = _checked(agent, action)
        self._asking = {key: [] for key in self._asking}

    def _exchange(self, output, status=200):
        message = unity_message_pb2.UnityMessageProto(
            header={"status": status}, unity_output=output
        )
        try:
            answer = self._client.Exchange(message)
        except grpc.RpcError:
            raise Quit from None
        if answer.header.status != 200:
            raise Quit
        return answer.unity_input

    def _obey(self, given):
        data = given.side_channel
        while data:
            channel, length = struct.unpack_from("<16si", data)
            content, data = data[20 : 20 + length], data[20 + length :]
            if UUID(bytes_le=channel) == PARAMETERS:
                self._set_parameter(content)
            elif UUID(bytes_le=channel) == ENGINE and content.startswith(struct.pack("<i", 2)):
                self._academy.note("time_scale", value=struct.unpack("<if", content)[1])
        if given.command == command_pb2.QUIT:
            raise Quit
        if given.command == command_pb2.RESET:
            self._asking = {key: [] for key in self._asking}
            self._academy.reset()

    def _set_parameter(self, content):
        (size,) = struct.unpack_from("<i", content)
        name, is_sampler = struct.unpack_from(f"<{size}si", content, 4)
        rest = content[8 + size :]
        if not is_sampler:
            value = told = struct.unpack("<f", rest)[0]
        else:
            seed, kind = struct.unpack_from("<ii", rest)
            rest = rest[12 if kind == 2 else 8 :]
            numbers = struct.unpack(f"<{len(rest) // 4}f", rest)
            pairs, dice = list(zip(numbers[::2], numbers[1::2], strict=True)), random.Random(seed)
            draw, told = dice.gauss if kind == 1 else dice.uniform, [kind, *numbers]

            def value():
                return draw(*dice.choice(pairs))

        self._academy.parameters[name.decode()] = value
        self._academy.note("parameter", name=name.decode(), value=told)

    def _fail_if_due(self):
        self._exchanges += 1
        fault = self._academy.scene.get("fault", {})
        if self._exchanges != fault.get("at"):
            return
        if fault["kind"] == "crash":
            print("Fatal error: the stand-in was told to crash", file=sys.stderr)
            sys.exit(134)
        if fault["kind"] == "hang":
            time.sleep(3600)
        self._exchange(None, status=400)
        raise Quit


def _checked(agent, action):
    continuous, choices = list(action.continuous_actions), list(action.discrete_actions)
    task = agent.task
    if (len(continuous), len(choices)) != (task.continuous, len(task.branches)):
        throw("an action has the wrong size")
    if any(abs(value) > 1 for value in continuous):
        throw("an action is out of bounds")
    start = 0
    for choice, size in zip(choices, task.branches, strict=True):
        if not 0 <= choice < size or (agent.forbidden and agent.forbidden[start + choice]):
            throw("a forbidden choice was made")
        start += size
    return continuous, choices


class Recorder:
    """Follows the first agent. As in Unity, a record holds the action that came before it."""

    def __init__(self, path, episodes):
        self._path, self._episodes, self._pairs, self._asking = path, episodes, [], []
        self._followed = None

    def connect(self):
        pass

    def subscribe(self, key, task):
        if self._followed is None:
            self._followed, self._description = task.agent, described(key, task)

    def record_statistic(self, *_):
        pass

    def put(self, agent, info):
        self._asking += [] if info.done else [agent]
        if agent is self._followed:
            task = agent.task
            continuous, choices = agent.action or ([0] * task.continuous, [0] * len(task.branches))
            action = {"continuous_actions": continuous, "discrete_actions": choices}
            pair = agent_info_action_pair_pb2.AgentInfoActionPairProto
            self._pairs.append(pair(agent_info=info, action_info=action))

    def decide(self):
        for agent in self._asking:
            agent.action = agent.task.scripted()
        self._asking = []
        if sum(pair.agent_info.done for pair in self._pairs) < self._episodes:
            return
        header = demonstration_meta_pb2.DemonstrationMetaProto(
            api_version=1,
            demonstration_name="Scripted",
            number_steps=len(self._pairs),
            number_episodes=self._episodes,
        )
        head, *rest = (
            _VarintBytes(each.ByteSize()) + each.SerializeToString()
            for each in (header, self._description, *self._pairs)
        )
        self._path.write_bytes(head.ljust(33, b"\0") + b"".join(rest))
        raise Quit
