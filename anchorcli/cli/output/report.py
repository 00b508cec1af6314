"""The former home of `anchorcli.reports.description`."""

from anchorcli.reports.description import *  # noqa: F403
