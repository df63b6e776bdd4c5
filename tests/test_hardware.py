import os
import platform
import subprocess
import sys

import pytest

from mmn_tf import hardware

# In a subprocess, since `malloc`'s settings cannot be undone.
_PAGE_FAULT_SCRIPT = """
import resource
from mmn_tf import hardware

def count_page_faults():
    bytearray(2**20)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        bytearray(2**20)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

print(count_page_faults())
hardware.configure_malloc()
print(count_page_faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has these settings")
def test_freed_memory_is_reused_without_page_faults():
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": str(2**17)}  # As tf.data sets it.
    output = subprocess.check_output([sys.executable, "-c", _PAGE_FAULT_SCRIPT], env=environment)
    before, after = map(int, output.split())
    assert after < before / 20


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ({"model name": "AMD EPYC", "cpu family": "23", "model": "1"}, "AMD EPYC (family 23 model 1), cores: 3"),
        ({}, f"{platform.machine()}, cores: 3"),
    ],
)
def test_cpu_description_distinguishes_processors_of_one_name(monkeypatch, info, expected):
    monkeypatch.setattr(hardware, "_read_cpu_info", lambda: info)
    monkeypatch.setattr(hardware, "get_cpu_count", lambda: 3)
    assert hardware.describe_cpu() == expected
