"""What LocalMath adds to xDSL's tools, through the `xdsl.universe` entry point."""

from xdsl.universe import Universe

from localmath.dialects.text import DIALECTS
from localmath.passes.pipelines import PASSES

UNIVERSE = Universe(all_dialects=DIALECTS, all_passes=PASSES)
