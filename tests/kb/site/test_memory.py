import subprocess
import sys

import pytest


@pytest.mark.parametrize("lacking", ["", "sys.modules['ctypes'] = None"])
def test_collector_is_set_whether_or_not_the_allocator_can_be(lacking):
    script = f"""import gc, sys
from kb.site.memory import collect, tune_memory
{lacking}
tune_memory()
collect()
print(gc.get_freeze_count() > 0)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"
