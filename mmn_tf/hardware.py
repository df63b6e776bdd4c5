"""Hardware detection, and the thread and `malloc` settings that depend on it."""

import ctypes
import os
import platform
import shutil
import subprocess
from pathlib import Path

# A CPU is split into at most this many replicas; a batch of 32 gives smaller shards too little work.
_MAX_CPU_REPLICAS = 4
_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3  # From malloc.h.


def get_cpu_count() -> int:
    return os.process_cpu_count() or 1


def get_cpu_replica_count() -> int:
    """Returns how many shards or batches are computed in parallel."""
    return min(get_cpu_count(), _MAX_CPU_REPLICAS)


def _read_cpu_info() -> dict[str, str]:
    """Returns the fields of /proc/cpuinfo, or none on another operating system."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def describe_cpu() -> str:
    """Includes the CPUID family and model, since virtual machines give processors of different speeds one name."""
    info = _read_cpu_info()
    cpuid = f" (family {info['cpu family']} model {info['model']})" if info.keys() >= {"cpu family", "model"} else ""
    return f"{info.get('model name', platform.machine())}{cpuid}, cores: {get_cpu_count()}"


def has_nvidia_driver() -> bool:
    """Whether `nvidia-smi` lists a GPU. The Makefile makes the same check."""
    program = shutil.which("nvidia-smi")
    return program is not None and subprocess.run([program, "-L"], capture_output=True).returncode == 0


def has_native_bfloat16() -> bool:
    """Whether oneDNN is on and the CPU has bfloat16 instructions. Emulation is slower than float32."""
    flags = _read_cpu_info().get("flags", "").split()
    return os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0" and ("avx512_bf16" in flags or "amx_bf16" in flags)


def configure_runtime() -> None:
    """Selects parallelism across batches rather than within operations. Call it before TensorFlow runs.

    A recurrent step is too small to divide among threads. Intra-op threads are enabled only above 4 cores.
    """
    os.environ.setdefault(
        "TF_NUM_INTRAOP_THREADS", "1" if get_cpu_count() <= _MAX_CPU_REPLICAS else str(get_cpu_count())
    )
    os.environ.setdefault("TF_NUM_INTEROP_THREADS", str(get_cpu_count()))
    # TensorFlow's pooling allocator. `malloc` maps each block over 32 MB anew, which page-faults in every batch.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    os.environ.setdefault("TF_ONEDNN_THREADPOOL_USE_CALLER_THREAD", "1")


def configure_malloc() -> None:
    """Stops glibc's `malloc` from releasing memory after each batch, which causes page faults in the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TOP_PAD, 2**26)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
