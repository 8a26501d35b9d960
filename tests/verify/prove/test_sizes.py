"""Sizes and strides that are known only when the program runs."""

from proving import assert_only_the_right_one_is_proved

CONSTANTS = "%c0 = arith.constant 0 : index  %c2 = arith.constant 2 : index"


def test_an_element_of_a_dynamic_expansion_is_within_the_operand():
    source = """func.func @f(%t: T, %m: index, %n: index) -> tensor<?x?xi32> {
      %all = tensor.concat dim(0) %t, %t : (T, T) -> tensor<?xi32>
      %e = tensor.expand_shape %all [[0, 1]] output_shape [%m, %n] : tensor<?xi32> into tensor<?x?xi32>
      return %e : tensor<?x?xi32> }"""
    output = """!S = memref<4xi32, strided<[1], offset: 4>>
    func.func @f(%t: M, %m: index, %n: index) -> memref<?x?xi32> {
      %all = memref.alloc() : memref<8xi32>
      %low = memref.subview %all[0] [4] [1] : memref<8xi32> to memref<4xi32, strided<[1]>>
      %high = memref.subview %all[4] [4] [1] : memref<8xi32> to !S
      memref.copy %t, %low : M to memref<4xi32, strided<[1]>>
      <<memref.copy %t, %high : M to !S|>>
      %any = memref.cast %all : memref<8xi32> to memref<?xi32>
      %e = memref.expand_shape %any [[0, 1]] output_shape [%m, %n] : memref<?xi32> into memref<?x?xi32>
      return %e : memref<?x?xi32> }"""
    assert_only_the_right_one_is_proved(source, output, "result 0 is right")


def test_strides_that_are_multiplied_out_expand_a_strided_buffer():
    half = "%half = arith.divui %n, %c2 : index"
    source = f"""func.func @f(%t: tensor<?xi32>, %m: index, %n: index, %i: index) -> i32 {{
      {CONSTANTS}  {half}
      %e = tensor.expand_shape %t [[0, 1, 2]] output_shape [%c2, %m, %half] : tensor<?xi32> into tensor<?x?x?xi32>
      %x = tensor.extract %e[%i, %i, %i] : tensor<?x?x?xi32>
      return %x : i32 }}"""
    output = f"""!S = memref<?xi32, strided<[?], offset: ?>>
    !E = memref<?x?x?xi32, strided<[?, ?, ?], offset: ?>>
    func.func @f(%t: !S, %m: index, %n: index, %i: index) -> i32 {{
      {CONSTANTS}  {half}
      %base, %offset, %size, %stride = memref.extract_strided_metadata %t : !S -> memref<i32>, index, index, index
      %row = arith.muli %stride, %half : index
      %plane = arith.muli %row, <<%m|%c2>> : index
      %e = memref.reinterpret_cast %t to offset: [%offset], sizes: [%c2, %m, %half], strides: [%plane, %row, %stride] : !S to !E
      %x = memref.load %e[%i, %i, %i] : !E
      return %x : i32 }}"""
    assert_only_the_right_one_is_proved(source, output, "reinterprets is dense")


def test_a_reversed_read_is_in_bounds_for_a_size_that_is_spelled_otherwise():
    def reverse(type_, last, results):
        return f"""linalg.generic {{indexing_maps = [affine_map<(d) -> ({last} - d)>, affine_map<(d) -> (d)>], iterator_types = ["parallel"]}}
          ins(%t : {type_}<?xi32>) outs(%u : {type_}<?xi32>) {{
          ^bb0(%x: i32, %y: i32):
            linalg.yield %x : i32 }} {results}"""

    source = f"""func.func @f(%t: tensor<?xi32>, %n: index, %p: i1) {{
      scf.if %p {{
        %u = tensor.empty(%n) : tensor<?xi32>
        %r = {reverse("tensor", 3, "-> tensor<?xi32>")}
        %s = tensor.cast %r : tensor<?xi32> to T
      }}
      return }}"""
    output = f"""func.func @f(%t: memref<?xi32>, %n: index, %p: i1) {{
      scf.if %p {{
        %c4 = arith.constant 4 : index
        %u = memref.alloc(%c4) : memref<?xi32>
        {reverse("memref", "<<3|4>>", "")}
      }}
      return }}"""
    assert_only_the_right_one_is_proved(source, output, "its indices are in bounds")


def test_a_section_whose_size_changes_leaves_the_rest_of_its_arena_alone():
    loop = """%c1 = arith.constant 1 : index  %c16 = arith.constant <<16|12>> : index
      scf.for %i = %c0 to %n step %c1 {
        %size = affine.min affine_map<(d) -> (d + 1, 2)>(%i)"""
    source = f"""func.func @f(%v: i32, %w: i32, %n: index) -> i32 {{ {CONSTANTS}
      %t = tensor.splat %v : T
      {loop}
        %u = tensor.splat %w[%size] : tensor<?xi32>
      }}
      %x = tensor.extract %t[%n] : T
      return %x : i32 }}"""
    output = f"""func.func @f(%v: i32, %w: i32, %n: index) -> i32 {{ {CONSTANTS}
      %arena = memref.alloc() {{alignment = 64}} : memref<24xi8>
      %t = memref.view %arena[%c0][] : memref<24xi8> to M
      linalg.fill ins(%v : i32) outs(%t : M)
      {loop}
        %u = memref.view %arena[%c16][%size] : memref<24xi8> to memref<?xi32>
        linalg.fill ins(%w : i32) outs(%u : memref<?xi32>)
      }}
      %x = memref.load %t[%n] : M
      return %x : i32 }}"""
    assert_only_the_right_one_is_proved(source, output, "result 0 is right")


def test_sizes_that_are_kept_from_going_negative_have_the_same_product():
    source = """func.func @f(%v: i32, %m: index, %n: index, %i: index, %p: i1) {
      scf.if %p {
        %t = tensor.empty(%m, %n) : tensor<?x?xi32>
        %flat = tensor.collapse_shape %t [[0, 1]] : tensor<?x?xi32> into tensor<?xi32>
        %u = tensor.insert %v into %flat[%i] : tensor<?xi32>
      }
      return }"""
    output = f"""func.func @f(%v: i32, %m: index, %n: index, %i: index, %p: i1) {{ {CONSTANTS}
      %rows = arith.maxsi %m, %c0 : index
      %columns = arith.maxsi <<%n|%m>>, %c0 : index
      scf.if %p {{
        %t = memref.alloc(%rows, %columns) : memref<?x?xi32>
        %flat = memref.collapse_shape %t [[0, 1]] : memref<?x?xi32> into memref<?xi32>
        memref.store %v, %flat[%i] : memref<?xi32>
      }}
      return }}"""
    assert_only_the_right_one_is_proved(source, output, "cannot prove")


def test_an_inner_loop_that_makes_no_trip_keeps_the_size_of_what_it_carries():
    def nest(type_, start):
        return f"""!D = {type_}<?xi32>
        func.func @f(%a: !D, %b: !D, %c: !D, %m: index, %n: index) -> !D {{ {CONSTANTS}
          %r = scf.for %i = %c0 to %m step %c2 iter_args(%x = %a) -> !D {{
            %s = scf.for %j = %c0 to %n step %c2 iter_args(%y = {start}) -> !D {{
              scf.yield %c : !D
            }}
            scf.yield %s : !D
          }}
          return %r : !D }}"""

    source, output = nest("tensor", "%b"), nest("memref", "<<%b|%x>>")
    assert_only_the_right_one_is_proved(source, output, "result 0 is right")


def test_a_slice_with_an_unknown_stride_stays_between_its_ends():
    source = """func.func @f(%t: T, %v: i32, %s: index) -> tensor<3xi32> {
      %p = tensor.pad %t low[0] high[1] { ^bb0(%i: index): tensor.yield %v : i32 } : T to tensor<5xi32>
      %e = tensor.extract_slice %p[4] [3] [%s] : tensor<5xi32> to tensor<3xi32>
      return %e : tensor<3xi32> }"""
    output = """!E = memref<3xi32, strided<[?], offset: 4>>
    func.func @f(%t: M, %v: i32, %s: index) -> !E {
      %c4 = arith.constant <<4|3>> : index
      %p = memref.alloc() : memref<5xi32>
      %low = memref.subview %p[0] [4] [1] : memref<5xi32> to memref<4xi32, strided<[1]>>
      memref.copy %t, %low : M to memref<4xi32, strided<[1]>>
      memref.store %v, %p[%c4] : memref<5xi32>
      %e = memref.subview %p[4] [3] [%s] : memref<5xi32> to !E
      return %e : !E }"""
    assert_only_the_right_one_is_proved(source, output, "result 0 is right")
