// Each function has a meaning on most inputs, and One-Shot bufferizes it rightly.
ml_program.global private mutable @state(dense<[1, 2, 3]> : tensor<3xi32>) : tensor<3xi32>

func.func @slices(%t: tensor<4x6xi32>, %v: i32) -> (tensor<4x6xi32>, tensor<3xi32>, i32) {
  %c1 = arith.constant 1 : index
  %row = tensor.extract_slice %t[2, 1] [1, 3] [1, 2] : tensor<4x6xi32> to tensor<3xi32>
  %new = tensor.insert %v into %row[%c1] : tensor<3xi32>
  %u = tensor.insert_slice %new into %t[1, %c1] [3, 1] [1, 1] : tensor<3xi32> into tensor<4x6xi32>
  %old = tensor.extract %t[%c1, %c1] : tensor<4x6xi32>
  return %u, %row, %old : tensor<4x6xi32>, tensor<3xi32>, i32
}

func.func @shapes(%t: tensor<?x6xf32>) -> (tensor<?xf32>, tensor<?x2x3xf32>, tensor<?x?xf32>, index) {
  %c0 = arith.constant 0 : index
  %c6 = arith.constant 6 : index
  %n = tensor.dim %t, %c0 : tensor<?x6xf32>
  %flat = tensor.collapse_shape %t [[0, 1]] : tensor<?x6xf32> into tensor<?xf32>
  %wide = tensor.expand_shape %t [[0], [1, 2]] output_shape [%n, 2, 3] : tensor<?x6xf32> into tensor<?x2x3xf32>
  %shape = tensor.from_elements %c6, %n : tensor<2xindex>
  %turned = tensor.reshape %t(%shape) : (tensor<?x6xf32>, tensor<2xindex>) -> tensor<?x?xf32>
  %any = tensor.cast %wide : tensor<?x2x3xf32> to tensor<*xf32>
  %rank = tensor.rank %any : tensor<*xf32>
  return %flat, %wide, %turned, %rank : tensor<?xf32>, tensor<?x2x3xf32>, tensor<?x?xf32>, index
}

func.func @makers(%t: tensor<2x3xi64>, %v: i64) -> (tensor<5x5xi64>, tensor<2x7xi64>) {
  %padded = tensor.pad %t low[1, 0] high[2, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %v : i64
  } : tensor<2x3xi64> to tensor<5x5xi64>
  %splat = tensor.splat %v : tensor<2x1xi64>
  %counted = tensor.generate {
  ^bb0(%i: index, %j: index):
    %k = affine.apply affine_map<(i, j) -> (10 * i + j floordiv 2)>(%i, %j)
    %x = arith.index_cast %k : index to i64
    tensor.yield %x : i64
  } : tensor<2x3xi64>
  %joined = tensor.concat dim(1) %t, %splat, %counted : (tensor<2x3xi64>, tensor<2x1xi64>, tensor<2x3xi64>) -> tensor<2x7xi64>
  return %padded, %joined : tensor<5x5xi64>, tensor<2x7xi64>
}

func.func @products(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>) -> (tensor<4x2xf32>, tensor<2xf32>, tensor<3x2xf32>) {
  %one = arith.constant 1.0 : f32
  %e = tensor.empty() : tensor<2x4xf32>
  %ones = linalg.fill ins(%one : f32) outs(%e : tensor<2x4xf32>) -> tensor<2x4xf32>
  %m = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x4xf32>) outs(%ones : tensor<2x4xf32>) -> tensor<2x4xf32>
  %f = bufferization.alloc_tensor() : tensor<4x2xf32>
  %turned = linalg.transpose ins(%m : tensor<2x4xf32>) outs(%f : tensor<4x2xf32>) permutation = [1, 0]
  %z = arith.constant dense<[0.5, 8.0]> : tensor<2xf32>
  %sums = linalg.reduce { arith.addf } ins(%m : tensor<2x4xf32>) outs(%z : tensor<2xf32>) dimensions = [1]
  %g = tensor.empty() : tensor<3x2xf32>
  %spread = linalg.broadcast ins(%sums : tensor<2xf32>) outs(%g : tensor<3x2xf32>) dimensions = [0]
  return %turned, %sums, %spread : tensor<4x2xf32>, tensor<2xf32>, tensor<3x2xf32>
}

func.func @windows(%x: tensor<1x7x7x2xi32>, %w: tensor<2x2x2x3xi32>, %o: tensor<1x3x3x3xi32>, %p: tensor<1x2x2x3xi32>) -> tensor<1x2x2x3xi32> {
  %c = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>, dilations = dense<2> : tensor<2xi64>} ins(%x, %w : tensor<1x7x7x2xi32>, tensor<2x2x2x3xi32>) outs(%o : tensor<1x3x3x3xi32>) -> tensor<1x3x3x3xi32>
  %k = tensor.empty() : tensor<2x2xi32>
  %r = linalg.pooling_nhwc_max {strides = dense<1> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>} ins(%c, %k : tensor<1x3x3x3xi32>, tensor<2x2xi32>) outs(%p : tensor<1x2x2x3xi32>) -> tensor<1x2x2x3xi32>
  return %r : tensor<1x2x2x3xi32>
}

func.func @softmax(%t: tensor<2x?x3xf32>) -> tensor<2x?x3xf32> {
  %witness = shape.const_witness true
  %r = shape.assuming %witness -> tensor<2x?x3xf32> {
    %s = linalg.softmax dimension(1) ins(%t : tensor<2x?x3xf32>) outs(%t : tensor<2x?x3xf32>) -> tensor<2x?x3xf32>
    shape.assuming_yield %s : tensor<2x?x3xf32>
  }
  return %r : tensor<2x?x3xf32>
}

func.func @unranked(%t: tensor<2x3xi8>) -> tensor<*xi8> {
  %r = tensor.cast %t : tensor<2x3xi8> to tensor<*xi8>
  return %r : tensor<*xi8>
}

func.func @lookup(%t: tensor<5xi32>) -> tensor<5xi32> {
  %c4 = arith.constant 4 : index
  %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%t : tensor<5xi32>) {
  ^bb0(%old: i32):
    %i = linalg.index 0 : index
    %j = arith.subi %c4, %i : index
    %x = tensor.extract %t[%j] : tensor<5xi32>
    %y = arith.subi %x, %old : i32
    linalg.yield %y : i32
  } -> tensor<5xi32>
  return %r : tensor<5xi32>
}

func.func private @bump(%t: tensor<3xi32>, %i: index) -> tensor<3xi32> {
  %c3 = arith.constant 3 : index
  %j = arith.remui %i, %c3 : index
  %x = tensor.extract %t[%j] : tensor<3xi32>
  %y = arith.addi %x, %x : i32
  %r = tensor.insert %y into %t[%j] : tensor<3xi32>
  return %r : tensor<3xi32>
}

func.func @loops(%a: tensor<3xi32>, %b: tensor<3xi32>, %n: index) -> (tensor<3xi32>, tensor<3xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a, %y = %b) -> (tensor<3xi32>, tensor<3xi32>) {
    %z = func.call @bump(%x, %i) : (tensor<3xi32>, index) -> tensor<3xi32>
    scf.yield %y, %z : tensor<3xi32>, tensor<3xi32>
  }
  %w:2 = scf.while (%x = %r#0, %i = %c0) : (tensor<3xi32>, index) -> (tensor<3xi32>, index) {
    %go = arith.cmpi slt, %i, %n : index
    scf.condition(%go) %x, %i : tensor<3xi32>, index
  } do {
  ^bb0(%x: tensor<3xi32>, %i: index):
    %z = func.call @bump(%x, %i) : (tensor<3xi32>, index) -> tensor<3xi32>
    %j = arith.addi %i, %c1 : index
    scf.yield %z, %j : tensor<3xi32>, index
  }
  return %w#0, %r#1 : tensor<3xi32>, tensor<3xi32>
}

func.func @branches(%a: tensor<3xi32>, %b: tensor<3xi32>, %c: i1, %k: index) -> (tensor<3xi32>, tensor<3xi32>) {
  %picked = arith.select %c, %a, %b : tensor<3xi32>
  %r = scf.if %c -> tensor<3xi32> {
    %z = func.call @bump(%picked, %k) : (tensor<3xi32>, index) -> tensor<3xi32>
    scf.yield %z : tensor<3xi32>
  } else {
    scf.yield %a : tensor<3xi32>
  }
  %s = scf.index_switch %k -> tensor<3xi32>
  case 1 {
    scf.yield %r : tensor<3xi32>
  }
  default {
    scf.yield %b : tensor<3xi32>
  }
  %e = scf.execute_region -> tensor<3xi32> {
    cf.cond_br %c, ^join(%s : tensor<3xi32>), ^other
  ^other:
    cf.br ^join(%r : tensor<3xi32>)
  ^join(%x: tensor<3xi32>):
    scf.yield %x : tensor<3xi32>
  }
  %witness = shape.const_witness true
  %f = shape.assuming %witness -> tensor<3xi32> {
    shape.assuming_yield %e : tensor<3xi32>
  }
  return %f, %s : tensor<3xi32>, tensor<3xi32>
}

func.func @tiles(%a: tensor<4x2xi32>, %o: tensor<4x2xi32>) -> tensor<4x2xi32> {
  %r = scf.forall (%i) in (4) shared_outs(%s = %o) -> tensor<4x2xi32> {
    %j = affine.apply affine_map<(i) -> (3 - i)>(%i)
    %x = tensor.extract_slice %a[%j, 0] [1, 2] [1, 1] : tensor<4x2xi32> to tensor<2xi32>
    %y = tensor.extract_slice %s[%i, 0] [1, 2] [1, 1] : tensor<4x2xi32> to tensor<2xi32>
    %z = linalg.sub ins(%x, %y : tensor<2xi32>, tensor<2xi32>) outs(%y : tensor<2xi32>) -> tensor<2xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %z into %s[%i, 0] [1, 2] [1, 1] : tensor<2xi32> into tensor<4x2xi32>
    }
  }
  return %r : tensor<4x2xi32>
}

func.func @transfers(%t: tensor<3x5xi32>, %n: index) -> (tensor<3x5xi32>, vector<4x2xi32>, vector<4xi32>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %pad = arith.constant -7 : i32
  %v = vector.transfer_read %t[%c2, %c2], %pad {permutation_map = affine_map<(i, j) -> (j, i)>} : tensor<3x5xi32>, vector<4x2xi32>
  %u = vector.transfer_write %v, %t[%c0, %c0] : vector<4x2xi32>, tensor<3x5xi32>
  %mask = vector.create_mask %n : vector<4xi1>
  %w = vector.mask %mask { vector.transfer_read %u[%c2, %c0], %pad {in_bounds = [true]} : tensor<3x5xi32>, vector<4xi32> } : vector<4xi1> -> vector<4xi32>
  return %u, %v, %w : tensor<3x5xi32>, vector<4x2xi32>, vector<4xi32>
}

func.func @lanes(%v: vector<4xi32>) -> (tensor<6xi32>, vector<4xi32>) {
  %c1 = arith.constant 1 : index
  %t = arith.constant dense<[10, 20, 30, 40, 50, 60]> : tensor<6xi32>
  %at = arith.constant dense<[3, 0, 4, 1]> : vector<4xi32>
  %mask = arith.constant dense<[true, true, false, true]> : vector<4xi1>
  %got = vector.gather %t[%c1] [%at], %mask, %v : tensor<6xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
  %put = vector.scatter %t[%c1] [%at], %mask, %v : tensor<6xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32> -> tensor<6xi32>
  return %put, %got : tensor<6xi32>, vector<4xi32>
}

func.func @bridges(%t: tensor<3xi32>, %m: memref<3xi32>, %out: memref<3xi32>) -> (i32, tensor<3xi32>) {
  %c1 = arith.constant 1 : index
  %seen = bufferization.to_tensor %m restrict : memref<3xi32> to tensor<3xi32>
  %spare = bufferization.alloc_tensor() copy(%seen) : tensor<3xi32>
  %x = tensor.extract %spare[%c1] : tensor<3xi32>
  bufferization.dealloc_tensor %spare : tensor<3xi32>
  %view = bufferization.to_buffer %t read_only : tensor<3xi32> to memref<3xi32, strided<[?], offset: ?>>
  %y = memref.load %view[%c1] : memref<3xi32, strided<[?], offset: ?>>
  %z = arith.muli %x, %y : i32
  bufferization.materialize_in_destination %t in writable %out : (tensor<3xi32>, memref<3xi32>) -> ()
  %old = ml_program.global_load @state : tensor<3xi32>
  %e = tensor.empty() : tensor<3xi32>
  %sum = linalg.add ins(%old, %t : tensor<3xi32>, tensor<3xi32>) outs(%e : tensor<3xi32>) -> tensor<3xi32>
  ml_program.global_store @state = %sum : tensor<3xi32>
  %new = ml_program.global_load @state : tensor<3xi32>
  %kept = bufferization.alloc_tensor() copy(%new) : tensor<3xi32>
  return %z, %kept : i32, tensor<3xi32>
}
