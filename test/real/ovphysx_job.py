"""Steps one of the scenes that come with ovphysx, on the CPU, as often as the argument says."""

import sys
from pathlib import Path

import ovphysx
import ovstage
from ovphysx.samples.python_samples.schema_support import physx_schema_paths

SCENE = Path(ovphysx.__file__).parent / "samples/data/boxes_falling_on_groundplane.usda"


def load(engine):
    ovstage.population.register_usd_schemas([*map(str, physx_schema_paths()), str(ovphysx.newton_schema_root())])
    stage = ovstage.Stage("boxes")
    ovstage.population.open_usd(stage, str(SCENE), ordinal=1, domains=ovstage.PopulationDomain.ALL)
    stage.advance_write_floor(ordinal=1).wait()
    engine.wait_task(engine.attach_ovstage(stage, read_ordinal=1))
    return stage


def simulate(engine):
    for _ in range(int(sys.argv[1])):
        engine.step_sync(1 / 60)


engine = ovphysx.PhysX()
stage = load(engine)
simulate(engine)
engine.wait_task(engine.detach_ovstage())
stage.destroy()
engine.destroy()
