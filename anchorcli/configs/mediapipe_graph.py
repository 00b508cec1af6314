"""The nodes of a MediaPipe graph, with their options and the streams between them."""

import os
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from anchorcli.configs.parsers.protobuf_text import parse_message
from anchorcli.configs.parsers.settings import WORD, WORDS, Settings
from anchorcli.configs.reading import Reading

ANCHORS = "SsdAnchorsCalculator"
MAX_OPTIONS = 100


@dataclass(frozen=True, eq=False)
class Node:
    """A calculator or subgraph. Its inputs and outputs are streams and side packets, by name."""

    calculator: str
    options: Settings
    inputs: list[str]
    outputs: list[str]
    handed: list[str]
    """The options that it leaves to whichever graph uses this one, and that none gave."""


def read_nodes(reading: Reading) -> list[Node]:
    """The nodes of the graph, or of its subgraph that makes the anchors."""
    graph = parse_message(reading.text, reading.path)
    if graph.has("node"):
        return _with_anchors(reading, graph, Settings(reading.start))
    if graph.has("calculator"):
        return [_node(graph, Settings(reading.start))]
    # The calculator's options alone, with or without their wrapping.
    options = _options(graph) or next((graph.block(k) for k in graph if ANCHORS in k), graph)
    return [Node(ANCHORS, options, [], [], [])]


def connected(nodes: list[Node], start: Node, *, upstream: bool) -> Iterator[Node]:
    """The nodes that feed `start`, or that it feeds, nearest first."""
    ends: dict[str, list[Node]] = {}
    for node in nodes:
        for name in node.outputs if upstream else node.inputs:
            ends.setdefault(name, []).append(node)
    waiting, seen = deque([start]), {start}
    while waiting:
        node = waiting.popleft()
        for name in node.inputs if upstream else node.outputs:
            for other in ends.pop(name, []):
                if other not in seen:
                    seen.add(other)
                    waiting.append(other)
                    yield other


def _with_anchors(reading: Reading, graph: Settings, given: Settings) -> list[Node]:
    nodes = [_node(block, given) for block in graph.blocks("node")]
    if any(node.calculator == ANCHORS for node in nodes):
        return nodes
    for node in nodes:
        # The subgraph FaceDetection is kept in face_detection.pbtxt, beside the graph that uses it.
        name = re.sub(r"\B([A-Z])", r"_\1", node.calculator).lower() + ".pbtxt"
        line = node.options.start
        beside = os.path.isfile(os.path.join(os.path.dirname(line.path or ""), name))
        if node.calculator.isalnum() and (beside or node.options.has("strides")):
            with reading.inherit(name, line) as (path, text):
                inner = _with_anchors(reading, parse_message(text, path), node.options)
            if inner:
                return inner
    return []


def _node(block: Settings, given: Settings) -> Node:
    options, handed = _options(block), []
    # Each rule is "option:options/source", or "OPTIONS:options" to pass them all on.
    rules = dict(rule.partition(":")[::2] for rule in block.read("option_value", WORDS, []))
    if rules.pop("OPTIONS", None):
        rules |= {key: key for key in given}
    for key, source in rules.items():
        if given.has(source := source.removeprefix("options/")):
            options.put(key, given[source], given.line(source))
        elif not options.has(key):
            handed.append(key)
    inputs, outputs = (
        [
            stream.rpartition(":")[2]
            for kind in ("stream", "side_packet")
            for stream in block.read(f"{end}_{kind}", WORDS, [])
        ]
        for end in ("input", "output")
    )
    return Node(block.read("calculator", WORD, ""), options, inputs, outputs, handed)


def _options(block: Settings) -> Settings:
    """A node's options, out of their wrapping in an extension or an `Any`."""
    options = Settings(block.start)
    for wrapping in (*block.blocks("options"), *block.blocks("node_options")):
        for name in wrapping:
            inner = wrapping.block(name)
            options.update(inner)
            options.lines.update(inner.lines)
    if len(options) > MAX_OPTIONS:
        raise block.start.error(f"this node has over {MAX_OPTIONS} options.", "Check the file.")
    return options
