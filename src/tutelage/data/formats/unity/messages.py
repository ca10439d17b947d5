"""The protobuf messages of a .demo file and of a live game, described at run time.

Protobuf passes over the fields that are not declared here. The numbers are those of ML-Agents'
communicator objects, and the names are ours. Those from 1000 on are our own, and ML-Agents passes
over them in turn.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto

_SCALARS = {
    "bool": _Field.TYPE_BOOL,
    "bytes": _Field.TYPE_BYTES,
    "float": _Field.TYPE_FLOAT,
    "int": _Field.TYPE_INT32,
}

_MESSAGES = {
    "Header": {
        1: "int api_version",
        2: "bytes name",
        3: "int records",
        4: "int episodes",
        5: "float mean_reward",
    },
    "Behaviour": {
        3: "int[] old_action_sizes",
        4: "Camera[] cameras",
        5: "bytes[] old_descriptions",
        6: "bool old_is_continuous",
        7: "bytes name",
        9: "ActionSpec action_spec",
    },
    "Camera": {1: "int width", 2: "int height", 3: "bool grey"},
    "ActionSpec": {
        1: "int continuous",
        2: "int branch_count",
        3: "int[] branches",
        4: "bytes[] descriptions",
    },
    "Pair": {1: "AgentInfo info", 2: "Action action"},
    "AgentInfo": {
        1: "float[] old_vector",
        2: "bytes[] old_images",
        4: "float[] old_action",
        7: "float reward",
        8: "bool done",
        9: "bool max_step_reached",
        10: "int id",
        11: "bool[] forbidden",
        13: "Observation[] observations",
        15: "float group_reward",
        1000: "bool reward_is_filler",
        1001: "bool observation_is_filler",
    },
    "Action": {1: "float[] old_values", 6: "float[] continuous", 7: "int[] discrete"},
    "Observation": {
        1: "int[] shape",
        2: "int compression",
        3: "bytes pngs",
        4: "Floats floats",
        5: "int[] channel_mapping",
        6: "int[] axis_properties",
        7: "int kind",
        8: "bytes name",
    },
    "Floats": {1: "float[] values"},
    # A game's output and the trainer's input. On the wire a map is a list of keys with values.
    "Message": {1: "Status header", 2: "Output output", 3: "Input input"},
    "Status": {1: "int status"},
    "Output": {1: "StepsOutput steps", 2: "HelloOutput hello"},
    "HelloOutput": {2: "bytes version", 5: "Behaviour[] behaviours"},
    "StepsOutput": {2: "NamedAgents[] lists", 3: "bytes side_channel"},
    "NamedAgents": {1: "bytes key", 2: "Agents value"},
    "Agents": {1: "AgentInfo[] agents"},
    "Input": {1: "StepsInput steps", 2: "HelloInput hello"},
    "HelloInput": {
        1: "int seed",
        2: "bytes version",
        3: "bytes package_version",
        4: "Capabilities capabilities",
        5: "int areas",
    },
    "Capabilities": {
        1: "bool base",
        2: "bool stacked_pngs",
        3: "bool channel_mapping",
        4: "bool mixed_actions",
        6: "bool buffers",
        7: "bool groups",
    },
    "StepsInput": {1: "NamedActions[] lists", 4: "int command", 5: "bytes side_channel"},
    "NamedActions": {1: "bytes key", 2: "Actions value"},
    "Actions": {1: "Action[] actions"},
}


def _describe() -> descriptor_pool.DescriptorPool:
    """A pool of our own cannot clash with that of ML-Agents in the same process."""
    file = descriptor_pb2.FileDescriptorProto(name="demo.proto", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            kind, name = declaration.split()
            label = _Field.LABEL_REPEATED if kind.endswith("[]") else _Field.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            kind = kind.removesuffix("[]")
            if kind in _SCALARS:
                field.type = _SCALARS[kind]
            else:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool


_POOL = _describe()


@cache
def message_type(name: str) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(name))


def parse(name: str, content: bytes) -> Any:
    """One message. Raises protobuf's DecodeError."""
    return message_type(name).FromString(content)
