// Each function has a meaning on most inputs, and LLVM lowers it.
memref.global "private" constant @table : memref<2x2xi16> = dense<[[1, -2], [3, -4]]>

func.func @views(%m: memref<4x6xi32, strided<[?, ?], offset: ?>>) -> (memref<3x2xi32>, index) {
  %s = memref.subview %m[1, 1] [2, 3] [2, 2] : memref<4x6xi32, strided<[?, ?], offset: ?>> to memref<2x3xi32, strided<[?, ?], offset: ?>>
  %t = memref.transpose %s (i, j) -> (j, i) : memref<2x3xi32, strided<[?, ?], offset: ?>> to memref<3x2xi32, strided<[?, ?], offset: ?>>
  %r = memref.alloc() : memref<3x2xi32>
  memref.copy %t, %r : memref<3x2xi32, strided<[?, ?], offset: ?>> to memref<3x2xi32>
  %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %t : memref<3x2xi32, strided<[?, ?], offset: ?>> -> memref<i32>, index, index, index, index, index
  %where = affine.apply affine_map<(a, b, c) -> (a * 10000 + b * 100 + c)>(%offset, %strides#0, %strides#1)
  return %r, %where : memref<3x2xi32>, index
}

func.func @reshapes(%m: memref<2x6xi32>) -> (memref<2x2x3xi32>, memref<12xi32>, memref<?x?xi32>, memref<3x2xi32, strided<[1, 4], offset: 2>>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %wide = memref.expand_shape %m [[0], [1, 2]] output_shape [2, 2, 3] : memref<2x6xi32> into memref<2x2x3xi32>
  %flat = memref.collapse_shape %m [[0, 1]] : memref<2x6xi32> into memref<12xi32>
  %shape = memref.alloca() : memref<2xindex>
  memref.store %c3, %shape[%c0] : memref<2xindex>
  memref.store %c4, %shape[%c1] : memref<2xindex>
  %other = memref.reshape %m(%shape) : (memref<2x6xi32>, memref<2xindex>) -> memref<?x?xi32>
  %odd = memref.reinterpret_cast %m to offset: [2], sizes: [3, 2], strides: [1, 4] : memref<2x6xi32> to memref<3x2xi32, strided<[1, 4], offset: 2>>
  return %wide, %flat, %other, %odd : memref<2x2x3xi32>, memref<12xi32>, memref<?x?xi32>, memref<3x2xi32, strided<[1, 4], offset: 2>>
}

func.func @arena(%x: f32) -> (memref<2xi32>, memref<2x2xi16>) {
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %bytes = memref.alloc() {alignment = 64} : memref<32xi8>
  %floats = memref.view %bytes[%c8][] : memref<32xi8> to memref<4xf32>
  linalg.fill ins(%x : f32) outs(%floats : memref<4xf32>)
  %bits = memref.view %bytes[%c16][] : memref<32xi8> to memref<2xi32>
  %kept = bufferization.clone %bits : memref<2xi32> to memref<2xi32>
  memref.dealloc %bytes : memref<32xi8>
  %table = memref.get_global @table : memref<2x2xi16>
  return %kept, %table : memref<2xi32>, memref<2x2xi16>
}

func.func @growth(%m: memref<?xi32>) -> (memref<?xi32>, index) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %m, %c0 : memref<?xi32>
  %twice = arith.addi %n, %n : index
  %a = memref.alloc(%n) : memref<?xi32>
  linalg.copy ins(%m : memref<?xi32>) outs(%a : memref<?xi32>)
  %b = memref.realloc %a(%twice) : memref<?xi32> to memref<?xi32>
  %any = memref.cast %b : memref<?xi32> to memref<*xi32>
  %rank = memref.rank %any : memref<*xi32>
  return %b, %rank : memref<?xi32>, index
}

func.func @overlap(%m: memref<6xi32>, %s: memref<3x3xi32>) {
  %low = memref.subview %m[0] [5] [1] : memref<6xi32> to memref<5xi32, strided<[1]>>
  %high = memref.subview %m[1] [5] [1] : memref<6xi32> to memref<5xi32, strided<[1], offset: 1>>
  linalg.add ins(%low, %high : memref<5xi32, strided<[1]>>, memref<5xi32, strided<[1], offset: 1>>) outs(%high : memref<5xi32, strided<[1], offset: 1>>)
  linalg.transpose ins(%s : memref<3x3xi32>) outs(%s : memref<3x3xi32>) permutation = [1, 0]
  linalg.matmul ins(%s, %s : memref<3x3xi32>, memref<3x3xi32>) outs(%s : memref<3x3xi32>)
  return
}

func.func @parallel(%m: memref<4x3xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0 : i32
  affine.parallel (%i, %j) = (0, 1) to (4, 3) {
    %x = affine.load %m[%i, 0] : memref<4x3xi32>
    affine.if affine_set<(i, j) : (i - j >= 0)>(%i, %j) {
      affine.store %x, %m[%i, %j] : memref<4x3xi32>
    }
  }
  %sum = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init (%zero) -> i32 {
    %x = memref.load %m[%i, %c1] : memref<4x3xi32>
    scf.reduce(%x : i32) {
    ^bb0(%a: i32, %b: i32):
      %c = arith.addi %a, %b : i32
      scf.reduce.return %c : i32
    }
  }
  return %sum : i32
}

func.func @switch(%k: i32) -> i32 {
  %a = arith.constant 7 : i32
  %b = arith.constant 9 : i32
  cf.switch %k : i32, [default: ^done(%k : i32), 1: ^done(%a : i32), 2: ^done(%b : i32)]
^done(%r: i32):
  return %r : i32
}

func.func @vectors(%m: memref<8xi32>, %a: vector<2x4xi32>, %n: index) -> (vector<4xi32>, vector<2x2xi32>, vector<2xi32>, i32) {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %mask = vector.create_mask %n : vector<4xi1>
  %x = vector.load %m[%c1] : memref<8xi32>, vector<4xi32>
  %row = vector.extract %a[1] : vector<4xi32> from vector<2x4xi32>
  %y = vector.maskedload %m[%c4], %mask, %row : memref<8xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
  %z = vector.shuffle %x, %y [7, 0, 4, 2] : vector<4xi32>, vector<4xi32>
  vector.store %z, %m[%c4] : memref<8xi32>, vector<4xi32>
  vector.maskedstore %m[%c1], %mask, %y : memref<8xi32>, vector<4xi1>, vector<4xi32>
  %b = vector.insert %z, %a[0] : vector<4xi32> into vector<2x4xi32>
  %t = vector.transpose %b, [1, 0] : vector<2x4xi32> to vector<4x2xi32>
  %corner = vector.extract_strided_slice %a {offsets = [0, 1], sizes = [2, 2], strides = [1, 1]} : vector<2x4xi32> to vector<2x2xi32>
  %p = vector.contract {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>], iterator_types = ["parallel", "parallel", "reduction"]} %a, %t, %corner : vector<2x4xi32>, vector<4x2xi32> into vector<2x2xi32>
  %start = vector.extract %corner[0] : vector<2xi32> from vector<2x2xi32>
  %most = vector.multi_reduction <maxsi>, %b, %start [1] : vector<2x4xi32> to vector<2xi32>
  %sum = vector.reduction <add>, %z : vector<4xi32> into i32
  return %z, %p, %most, %sum : vector<4xi32>, vector<2x2xi32>, vector<2xi32>, i32
}
