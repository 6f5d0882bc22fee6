import os
import runpy
import sys

import mock_cuda
from mock_cuda.api import MockDriver
from mock_cuda.library import install

mock_cuda.driver = MockDriver()
install(mock_cuda.driver)
del sys.argv[0]
try:
    if not os.path.isfile(sys.argv[0]):
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")
finally:
    if mock_cuda.driver.violations:
        sys.exit("the driver was misused:\n" + "\n".join(mock_cuda.driver.violations))
