"""Planning for one of several processes on a machine."""

from dataclasses import replace

from ltxchain.placement.planner import Choices, Job, MemoryPlan, Planner


def plan_share(planner: Planner, sharers: int, job: Job, earlier: Choices | None, precision: str | None) -> MemoryPlan:
    """The planner's machine is this process's share. The choices are those of one process with all the RAM.

    So the frames do not depend on how many there are. A transformer that is too large for a share is mapped,
    and the system then holds one copy for all.
    """

    def with_ram(ram: int) -> Planner:
        return replace(planner, machine=replace(planner.machine, ram=ram))

    whole = planner.machine.ram * sharers
    alone = with_ram(whole).plan(job, earlier, precision)
    if sharers == 1:
        return alone
    plan = planner.plan(job, alone.choices)
    if "mapped" not in plan.tiers["transformer"]:
        return plan
    mapped = sum(unit.nbytes for unit in planner.catalogue.units("transformer", plan.precisions))
    leaving_room = with_ram((whole - mapped) // sharers).plan(job, alone.choices)
    return plan if leaving_room.shortfall else leaving_room
