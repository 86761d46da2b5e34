"""A model on a device: the parts that outlive a single render."""

from dataclasses import dataclass

from ltxchain.base.errors import InputError, LtxchainError
from ltxchain.base.remedies import setting
from ltxchain.checkpoint import locations
from ltxchain.checkpoint.checkpoint import Checkpoint
from ltxchain.memory.builds import no_gpu_message
from ltxchain.memory.device import Device
from ltxchain.options import Options
from ltxchain.pipeline.processes import Processes
from ltxchain.placement.host import Host
from ltxchain.placement.machine import Machine
from ltxchain.placement.placement import Placement
from ltxchain.placement.planner import Planner
from ltxchain.tuning.kernel_choice import KernelChooser


@dataclass(frozen=True)
class Model:
    options: Options
    checkpoint: Checkpoint
    device: Device
    placement: Placement
    kernels: KernelChooser


def open_model(options: Options, processes: Processes, once: bool = False) -> Model:
    """Reads headers only. Weights are downloaded and loaded when a render first needs them.

    `once` says that it will render one film, without previews, and then be closed.
    """
    device = Device(options.device, processes.local_rank)
    if problem := device.build_problem:
        raise LtxchainError(problem)
    if locations.is_published(options.model):
        _refuse_unfit_device(options, device)
    return _model(options, device, Machine.found(options, device, processes.local_size), once, planning=False)


def describe_model(options: Options, once: bool = True) -> Model:
    """For planning only. The budgets are taken as given, and neither the card nor the weights need be here."""
    try:
        device = Device(options.device, allocates=False)
    except InputError:
        if not (options.vram and str(options.device).startswith("cuda")):
            raise
        device = Device(allocates=False)  # The card that is described is another machine's.
    return _model(options, device, Machine.described(options, device), once, planning=True)


def _model(options: Options, device: Device, machine: Machine, once: bool, planning: bool) -> Model:
    checkpoint = Checkpoint(options, planning)
    placement = Placement(Planner(Host(checkpoint, device), machine, options, once), device)
    return Model(options, checkpoint, device, placement, KernelChooser(device, options))


def _refuse_unfit_device(options: Options, device: Device) -> None:
    if options.device is None and device.is_cpu:
        raise LtxchainError(
            f"The model {options.model!r} needs a CUDA GPU, so nothing was downloaded. " + no_gpu_message() + " "
            "Try the bundled miniature with "
            + setting("model", "demo")
            + ", or insist with "
            + setting("device", "cpu")
            + ", "
            "at hours for each clip."
        )
    if device.torch.type == "mps":
        raise InputError(
            f"The model {options.model!r} cannot run on Apple's GPU, for which PyTorch has no int8 product. "
            "Use a CUDA GPU, or " + setting("model", "demo") + ".",
            "device",
        )
