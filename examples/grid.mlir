// A type of the user's own goes through a loop and a call: see grid_plugin.py.
// The loop's init is read afterwards, so one copy is needed, and it stands before the loop.
func.func private @twice(%g: !grid.cells<8>, %by: i32) -> !grid.cells<8> {
  %a = "grid.bump"(%g, %by) : (!grid.cells<8>, i32) -> !grid.cells<8>
  %b = "grid.bump"(%a, %by) : (!grid.cells<8>, i32) -> !grid.cells<8>
  return %b : !grid.cells<8>
}

func.func @entry(%trips: index, %by: i32) -> (i32, i32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = "grid.zeros"() : () -> !grid.cells<8>
  %last = scf.for %i = %c0 to %trips step %c1 iter_args(%g = %zeros) -> !grid.cells<8> {
    %next = func.call @twice(%g, %by) : (!grid.cells<8>, i32) -> !grid.cells<8>
    scf.yield %next : !grid.cells<8>
  }
  %before = "grid.sum"(%zeros) : (!grid.cells<8>) -> i32
  %after = "grid.sum"(%last) : (!grid.cells<8>) -> i32
  return %before, %after : i32, i32
}
