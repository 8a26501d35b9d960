"""The names of `insitu`."""

import subprocess
import sys

import pytest

import insitu


def test_each_name_loads():
    assert {"bufferize", "orders", "verify"} < set(insitu.__all__)
    assert all(getattr(insitu, name) for name in insitu.__all__)


@pytest.mark.parametrize("first", ["insitu.verify", "import insitu.verify.search"])
def test_verify_is_a_function_and_a_package_whichever_comes_first(first):
    code = f"""import insitu, sys
assert "clingo" not in sys.modules and "iree" not in sys.modules
{first}
import insitu.verify.search
assert callable(insitu.verify) and insitu.verify.search"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
