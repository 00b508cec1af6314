"""Moved to `crop`."""

from anchorcli.training.crop import Crop as Crop
from anchorcli.training.crop import Crops as Crops
