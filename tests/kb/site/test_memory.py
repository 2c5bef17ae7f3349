import resource
import subprocess
import sys

import pytest

from kb.site.memory import with_room_for_calls


@pytest.mark.parametrize("lacking", ["", "sys.modules['ctypes'] = None"])
def test_collector_is_set_whether_or_not_the_allocator_can_be(lacking):
    script = f"""import gc, sys
from kb.site.memory import return_freed_memory, tune_memory
{lacking}
tune_memory()
return_freed_memory()
print(gc.get_freeze_count() > 0)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"


def test_loop_at_any_depth_maps_no_memory_for_its_calls():
    calls = 5000

    def loop_at_each_depth(left):
        for _ in range(calls):
            (lambda: None)()
        return left and loop_at_each_depth(left - 1)

    @with_room_for_calls
    def page_faults(*, depth):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        loop_at_each_depth(depth)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    assert page_faults(depth=600) < calls
