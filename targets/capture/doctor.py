"""Whether this machine has what `capture` needs."""

from modelblaster.targets.capture.building import INSTALL_COMPILER, RecorderError, recorder
from modelblaster.targets.capture.cupti import INSTALL_CUPTI, cupti_libraries
from modelblaster.targets.doctor import Finding
from modelblaster.targets.language import Language


def diagnose_capture() -> list[Finding]:
    try:
        recorder(Language.OPENCL)
        recorder(Language.CUDA)
    except RecorderError as error:
        return [Finding("capture", False, str(error), INSTALL_COMPILER)]
    except OSError as error:
        fix = "set MODELBLASTER_HOME to a folder that you can write to"
        return [Finding("capture", False, f"its recorders cannot be stored: {error.strerror}", fix)]
    opencl = Finding("capture", True, "its recorders build with the C compiler, which is all that OpenCL programs need")
    if not (found := cupti_libraries()):
        return [opencl, Finding("capture of CUDA programs", False, "libcupti is not installed", INSTALL_CUPTI)]
    return [opencl, Finding("capture of CUDA programs", True, f"{found[0]}; it takes a driver for CUDA 12.4 or later")]
