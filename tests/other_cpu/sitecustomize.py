"""Makes ltxchain take this CPU's bf16 for "native" or "emulated", as LTXCHAIN_TEST_BF16 says.

Python runs this file at every start while its folder is on PYTHONPATH, so it reaches child processes and R's worker.
It waits for the import of `Device`, since some tests check that torch is never imported.
"""

import os
import sys
from importlib.machinery import PathFinder

EMULATED = {"native": False, "emulated": True}[os.environ["LTXCHAIN_TEST_BF16"]]


class DeviceFinder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "ltxchain.memory.device":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_answer(module):
            execute(module)
            module.Device.emulates_bf16 = property(lambda device: device.is_cpu and EMULATED)

        spec.loader.exec_module = execute_and_answer
        return spec


sys.meta_path.insert(0, DeviceFinder)
