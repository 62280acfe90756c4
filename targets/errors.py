"""What can go wrong on a device."""


class DeviceError(Exception):
    """A device is missing or unusable, through no fault of a kernel."""

    log = ""  # if a worker could not start, what it and the tool round it printed


class HostError(DeviceError):
    """Another machine cannot be used at all, whichever device is wanted of it."""


class LinkLostError(HostError):
    """A host cannot be reached, or the connection to it has dropped. Trying again may help."""


class KernelError(Exception):
    """A request failed because of the code or the sizes in it."""


class BuildError(KernelError):
    """The source does not compile, or lacks an entry. The message is one line; `log` is the compiler's output."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class LaunchError(KernelError):
    """The driver refused a launch: wrong arguments, or too many threads, registers or bytes of shared memory."""


class FaultError(KernelError):
    """Code that runs in a process of its own has crashed, and the worker lives on."""

    def __init__(self, message: str, access: tuple[int, int] | None = None) -> None:
        super().__init__(message)
        self.access = access  # if it strayed from a buffer: which argument that is, and the offset in bytes


class WorkerLostError(KernelError):
    """The worker is gone, and its buffers with it. The next request starts another."""


class WorkerCrashError(WorkerLostError):
    """A signal, an illegal access or a failed assertion."""


class WorkerTimeoutError(WorkerLostError):
    """A request outlasted its time-out."""


class WorkerMemoryError(WorkerLostError):
    """The host or the device ran out of memory."""
