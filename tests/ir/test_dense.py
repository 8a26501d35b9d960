import pytest

from insitu.ir import parse
from insitu.ir.dense import to_array

RESOURCE = '{-# dialect_resources: { builtin: { held: "0x040000000100000002000000" } } #-}'


def elements(constant):
    program = parse(f"%c = arith.constant {constant}\n{RESOURCE}")
    array = to_array(program.module.body.ops[0].attributes["value"])
    return None if array is None else array.tolist()


@pytest.mark.parametrize(
    ("constant", "expected"),
    [
        ("dense<[[1, -2], [3, 4]]> : tensor<2x2xi8>", [[1, -2], [3, 4]]),
        ("dense<7> : tensor<3xindex>", [7, 7, 7]),
        ("dense<[-3, 3]> : tensor<2xi4>", [-3, 3]),
        ("dense<true> : tensor<12xi1>", [True] * 12),
        ("dense<false> : vector<70xi1>", [False] * 70),
        ("dense<[true, false]> : vector<2xi1>", [True, False]),
        (
            f"dense<{str([True, False, False] * 40).lower()}> : tensor<120xi1>",
            [True, False, False] * 40,
        ),
        (f"dense<{[-3, 3, -8] * 40}> : tensor<120xi4>", [-3, 3, -8] * 40),
        (f"dense<{[-3, 70000] * 60}> : tensor<120xi24>", [-3, 70000] * 60),
        ("dense<[1.5, 0xFF80]> : tensor<2xbf16>", [1.5, float("-inf")]),
        (f"dense<{[1.5, -2.0] * 60}> : tensor<120xbf16>", [1.5, -2.0] * 60),
        ("dense<[0.5, -2.0]> : tensor<2xf8E4M3FN>", [0.5, -2.0]),
        ("dense<0.25> : tensor<f16>", 0.25),
        ("dense<[(1.0, 2.0), (3.0, -4.0)]> : tensor<2xcomplex<f32>>", [1 + 2j, 3 - 4j]),
        ("dense<> : tensor<2x0xf32>", [[], []]),
        ("sparse<[[0, 1], [1, 0]], [5, 6]> : tensor<2x2xi32>", [[0, 5], [6, 0]]),
        ("sparse<[[1, 1]], [5]> : tensor<2x2xi32>", [[0, 0], [0, 5]]),
        ("dense_resource<held> : tensor<2xi32>", [1, 2]),
        ("dense_resource<__elided__> : tensor<2xi32>", None),
        ("dense<1> : tensor<2xi128>", None),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_constants_become_arrays(constant, expected):
    assert elements(constant) == expected
