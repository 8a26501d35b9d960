// Each way in which a function may use an argument, and return it.
func.func private @ext(%a: tensor<4xf32>, %b: tensor<4xf32> {bufferization.access = "read"}) -> tensor<4xf32>

func.func @w(%a: tensor<4xf32>, %x: f32, %r: tensor<4xf32>, %n: tensor<4xf32>, %o: tensor<4xf32>) -> (f32, tensor<4xf32>, tensor<2xf32>, tensor<4xf32>, tensor<4xf32>, tensor<?xf32>) {
  %c = arith.constant 0 : index
  %e = tensor.extract %r[%c] : tensor<4xf32>
  %0 = tensor.insert %x into %a[%c] : tensor<4xf32>
  %s = tensor.extract_slice %r[0][2][1] : tensor<4xf32> to tensor<2xf32>
  %f = linalg.fill ins(%x : f32) outs(%o : tensor<4xf32>) -> tensor<4xf32>
  %t = tensor.empty() : tensor<4xf32>
  %k = tensor.cast %r : tensor<4xf32> to tensor<?xf32>
  return %e, %0, %s, %f, %t, %k : f32, tensor<4xf32>, tensor<2xf32>, tensor<4xf32>, tensor<4xf32>, tensor<?xf32>
}

func.func @c(%a: tensor<4xf32>, %x: f32, %r: tensor<4xf32>, %n: tensor<4xf32>, %o: tensor<4xf32>) -> (tensor<4xf32>) {
  %q:6 = call @w(%a, %x, %r, %n, %o) : (tensor<4xf32>, f32, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> (f32, tensor<4xf32>, tensor<2xf32>, tensor<4xf32>, tensor<4xf32>, tensor<?xf32>)
  return %q#1 : tensor<4xf32>
}

func.func @id(%a: tensor<4xf32>, %x: f32) -> (tensor<4xf32>, f32) { return %a, %x : tensor<4xf32>, f32 }

func.func @sc(%x: f32) -> (f32) { return %x : f32 }

func.func @no(%a: tensor<4xf32>) { return }

func.func @two(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: i1) -> (tensor<4xf32>, tensor<4xf32>) {
 cf.cond_br %c, ^a, ^b
^a: return %a, %a : tensor<4xf32>, tensor<4xf32>
^b: return %a, %b : tensor<4xf32>, tensor<4xf32> }

func.func @loop(%a: tensor<4xf32>, %b: tensor<4xf32>, %n: index, %x: f32) -> (tensor<4xf32>, tensor<2x2xf32>) {
 %r = scf.for %i = %n to %n step %n iter_args(%t = %a) -> tensor<4xf32> { %0 = tensor.insert %x into %t[%i] : tensor<4xf32>
  scf.yield %0 : tensor<4xf32> }
 %e = tensor.expand_shape %b [[0,1]] output_shape [2,2] : tensor<4xf32> into tensor<2x2xf32>
 return %r, %e : tensor<4xf32>, tensor<2x2xf32> }
