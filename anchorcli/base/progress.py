"""Superseded by `results`."""

from anchorcli.base.results import Progress as Progress
from anchorcli.base.results import unreported as unreported
