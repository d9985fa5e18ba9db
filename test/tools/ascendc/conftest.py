import pytest

from pypto_mlir import CompileError
from pypto_mlir.tools.ascendc.build import Build, find_compiler


@pytest.fixture(scope="session")
def compiler():
    try:
        return find_compiler()
    except CompileError:
        pytest.skip("needs a C++ compiler")


@pytest.fixture
def build(compiler, tmp_path):
    def make(path):
        (folder := tmp_path / "build").mkdir(exist_ok=True)
        result = Build(str(path), folder)
        result.make()
        return result

    return make
