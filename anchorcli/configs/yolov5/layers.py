"""The stride of each layer in a model YAML, including modules that people add themselves."""

import re
from fractions import Fraction
from typing import Any, NamedTuple

from anchorcli.base.errors import InputError
from anchorcli.base.limits import MAX_SIDE
from anchorcli.configs.levels import joined, sources
from anchorcli.configs.parsers.settings import POSITIVE, Settings
from anchorcli.configs.reading import Reading
from anchorcli.detector.source import Line

# For each module that can shrink its input: the position of the stride among its arguments, and
# its default. Those that enlarge it are laid out alike.
_SHRINKING = {
    **dict.fromkeys(("Conv", "DWConv", "GhostConv", "GhostBottleneck", "Ghost", "Focus"), (2, 1)),
    **dict.fromkeys(("CrossConv", "MixConv2d", "RepConv", "nn.Conv2d", "SCDown"), (2, 1)),
    **dict.fromkeys(("BlazeBlock", "DoubleBlazeBlock"), (2, 1)),
    **dict.fromkeys(("Stem", "GhostStem", "StemBlock", "ADown", "AConv"), (2, 2)),
    **dict.fromkeys(("Contract", "MP", "ReOrg"), (0, 2)),
    **dict.fromkeys(("SP", "ShuffleV2Block"), (1, 1)),
    "nn.MaxPool2d": (1, None),
    "DownC": (1, 2),
}
_HALVING_FIRST = ("Focus", "Stem", "GhostStem", "StemBlock")
_ENLARGING = {
    **dict.fromkeys(("nn.ConvTranspose2d", "DWConvTranspose2d"), (2, 1)),
    "nn.Upsample": (1, None),
    "Expand": (0, 2),
}
_SAME_SIZE = re.compile(
    r"C3(x|TR|SPP|Ghost|k2)?|C2(f|fAttn|fCIB|PSA)?|A2C2f|PSA|Bottleneck|\w*CSP[2ABCF]?|SPPF?"
    r"|(RepNCSP|SPP)?ELAN[14]?|CBLinear|CBFuse|ImagePoolingAttn|Silence"
    r"|Concat|Shortcut|Sum|nn\.(BatchNorm2d|ZeroPad2d|Identity)"
)
# These resize their other inputs to the last one, or use them only as context.
_FOLLOW_THE_LAST = ("CBFuse", "ImagePoolingAttn")
_RESIZING_NAME = re.compile(
    r"(?i)down|(?<!gro)up|pool|stem|patch|embed|merg|focus|depth|spd|stride|carafe|sample|reorg"
)
# Forks name their versions of a block after it, as in C3_CBAM or SimSPPF.
_BLOCK_NAME = re.compile(r"C3|C2f|CSP|ELAN|SPP")
_STRIDE_COMMENT = re.compile(r"(?i)p\d/(\d{1,3})")
# Any other number where a stride belongs shows that the arguments are in another order.
_LAYER_STRIDES = (1, 2, 4, 8, 16, 32)
_FACTORS = (Fraction(1), Fraction(2), Fraction(1, 2), Fraction(4))
# The networks to try can multiply with each unsettled module. Past this many, the user is asked.
_MAX_TRIES = 200
# A first argument under this is an axis or a kernel, as in an attention block's [7].
_FEWEST_CHANNELS = 8
# The stock models all reach this stride, so one that stops short has likely halved unnoticed.
_USUAL_LAST_STRIDE = 32
# Comments that put the first level above this stride were likely left over from another stem.
_USUAL_FIRST_STRIDE = 8


class Layer(NamedTuple):
    """One row of `backbone` or `head`, with its repeats scaled by the model's depth."""

    line: Line
    reads: int | list[int]
    repeats: int
    module: str
    arguments: list[Any]

    @property
    def known(self) -> bool:
        """Whether its effect on the size is known from its name."""
        module = self.module[:80]
        return module in _SHRINKING or module in _ENLARGING or bool(_SAME_SIZE.fullmatch(module))

    @property
    def twos(self) -> tuple[int, ...]:
        """Where it has a 2 among its arguments."""
        return tuple(k for k, argument in enumerate(self.arguments) if argument == 2)

    @property
    def channels(self) -> int | None:
        """Its output channels, which come first."""
        first = self.arguments[0] if self.arguments else None
        return first if isinstance(first, int) and first >= _FEWEST_CHANNELS else None

    def inputs(self, before: list[Fraction]) -> list[Fraction]:
        """The strides of the layers that it reads."""
        numbers = [self.reads] if isinstance(self.reads, int) else self.reads
        return sources(numbers, before or [Fraction(1)], self.line)


def trace(reading: Reading, layers: list[Layer], head: Layer) -> list[Fraction]:
    """Each layer's stride, or no strides if the file does not settle the head's.

    An unknown module, such as an attention block, is taken to keep the size, unless something
    suggests that it does not. Then each factor is tried, and one that fuses maps of several sizes
    is tried at the size of each. The layers that are joined later have to leave only one answer,
    or else the file's comments have to name one.
    """
    layers = _with_backbone_levels(reading, layers, head)
    unknown = [layer for layer in layers if not layer.known]
    if not unknown:
        return _strides(layers, {}, set())
    suspects = [
        layer
        for before, layer in zip([None, *layers], layers, strict=False)
        if not layer.known and _may_resize(layer, before)
    ]
    resizing = {(layer.module, layer.twos) for layer in suspects}
    networks = _networks(layers, resizing)
    answers = {tuple(head.inputs(strides)): strides for strides in networks}
    if len(answers) > 1:
        commented = _as_commented(networks, layers, reading.text)
        usual = (each for each in commented if min(head.inputs(each)) <= _USUAL_FIRST_STRIDE)
        answers = {tuple(head.inputs(strides)): strides for strides in usual}
        reading.assume("the strides in the layers' comments, such as P3/8", "grid.strides")
    found = answers.popitem()[1] if len(answers) == 1 else []
    if max(found, default=0) < _USUAL_LAST_STRIDE:
        blamed = suspects or unknown
        reading.unknown_strides(
            blamed[0].line, f"the strides after {_names(blamed)} are not known."
        )
        return []
    if kept := [layer for layer in unknown if (layer.module, layer.twos) not in resizing]:
        reading.assume(f"that the size is not changed by {_names(kept)}", "grid.strides")
    return found


def _with_backbone_levels(reading: Reading, layers: list[Layer], head: Layer) -> list[Layer]:
    """`layers`, with a whole backbone in the first row written out as its levels P1 to P5.

    Forks that take backbones from timm number these as five layers, so the head seems to read
    past the last row.
    """
    if not layers or layers[0].known or isinstance(head.reads, int):
        return layers
    expanded = [Layer(layers[0].line, -1, 1, "MP", [])] * 5 + layers[1:]
    if max(head.reads, default=0) != len(expanded) - 1:
        return layers
    reading.assume(f"that {_names(layers[:1])} gives the levels P1 to P5", "grid.strides")
    return expanded


def _may_resize(layer: Layer, before: Layer | None) -> bool:
    """Whether an unknown module is the stem, has a 2 among its arguments or is named so.

    One that adds channels may resize too, since backbones double them as they halve the size.
    """
    name = layer.module[:80]
    if before is None or layer.twos or _RESIZING_NAME.search(name):
        return True
    if layer.reads != -1 or not (layer.channels and before.channels):
        return False
    return layer.channels > before.channels and not _BLOCK_NAME.search(name)


def _networks(layers: list[Layer], resizing: set[Any]) -> list[list[Fraction]]:
    """The layers' strides, for each choice of what the unknown ones do that the joins allow."""
    networks = []
    pending: list[dict[Any, int]] = [{}]
    for _ in range(_MAX_TRIES):
        tried = pending.pop()
        try:
            networks.append(_strides(layers, tried, resizing))
        except KeyError as untried:
            pending += [tried | {untried.args[0]: choice} for choice in range(len(_FACTORS))]
        except InputError:
            pass
        if not pending:
            return networks
    return []


def _as_commented(
    networks: list[list[Fraction]], layers: list[Layer], text: str
) -> list[list[Fraction]]:
    """The networks that agree best with comments such as `P3/8`, if with most of them.

    Comments are copied along with their layers, so some may be stale.
    """
    lines = dict(enumerate(text.splitlines(), 1))
    found = (_STRIDE_COMMENT.search(lines.get(layer.line.number or 0, "")) for layer in layers)
    stated = {k: int(comment[1]) for k, comment in enumerate(found) if comment}
    votes = [sum(strides[k] == stride for k, stride in stated.items()) for strides in networks]
    best = [strides for strides, count in zip(networks, votes, strict=True) if count == max(votes)]
    return best if max(votes) > len(stated) / 2 else []


def _names(layers: list[Layer]) -> str:
    return f"{', '.join(dict.fromkeys(layer.module for layer in layers)):.200}"


def _strides(layers: list[Layer], tried: dict[Any, int], resizing: set[Any]) -> list[Fraction]:
    """Each layer's stride. A KeyError names a kind of layer that `tried` has no choice for."""
    strides: list[Fraction] = []
    for layer in layers:
        inputs = layer.inputs(strides)[-1 if layer.module in _FOLLOW_THE_LAST else 0 :]
        factor = _factor(layer)
        if not layer.known and len(set(inputs)) > 1:
            # An argument other than the channels may say which input it follows, as in ASFF.
            position = tried[layer.module, str(layer.arguments[bool(layer.channels) :])]
            inputs = [inputs[position % len(inputs)]]
        elif (layer.module, layer.twos) in resizing:
            factor = _FACTORS[tried[layer.module, layer.twos]]
        if factor != 1 and layer.repeats > 1 and not layer.known:
            raise layer.line.error("an unknown module that repeats may resize once or each time.")
        repeats = min(layer.repeats, 2 * MAX_SIDE.bit_length())  # More would pass the limit too.
        strides.append(joined(inputs, layer.line) * factor**repeats)
        if max(strides[-1].numerator, strides[-1].denominator) > MAX_SIDE:
            raise layer.line.mistake("invalid", "the stride passes the limit.", "Check the layer.")
    return strides


def _factor(layer: Layer) -> Fraction:
    """How many of its input's cells make one of a layer's, as far as its name tells."""
    line, _, _, module, arguments = layer
    if module not in _SHRINKING and module not in _ENLARGING:
        return Fraction(1)
    position, default = _SHRINKING.get(module) or _ENLARGING[module]
    # Pooling steps by its kernel unless it is given a stride.
    default = arguments[0] if module == "nn.MaxPool2d" and arguments else default
    written = Settings(line)
    written["the stride"] = arguments[position] if position < len(arguments) else default
    factor = Fraction(written.read("the stride", POSITIVE)) * (2 if module in _HALVING_FIRST else 1)
    if factor not in _LAYER_STRIDES:
        raise line.error(f"{module} would have stride {factor} here, so it may be a fork's own.")
    return factor if module in _SHRINKING else 1 / factor
