"""What tests in several rooms share."""

from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
CASES = sorted((PROGRAMS / "cases").glob("*.mlir"))
MODELS = sorted((PROGRAMS / "models").glob("*.mlir"))


def stem(path):
    return path.stem
