#!/bin/bash
# Builds ./spotter in the current folder. It needs insitu, LLVM 22 and a C compiler.
set -euo pipefail
here=$(dirname "$0")

insitu bufferize "$here/spotter.mlir" --lower --fuse --static --objective peak,traffic \
  --copy-op linalg.copy --prove -o buffers.mlir --header spotter.h

mlir-opt-22 buffers.mlir --llvm-request-c-wrappers --convert-linalg-to-loops \
    --expand-strided-metadata --lower-affine --convert-scf-to-cf --convert-math-to-llvm \
    --convert-math-to-libm --convert-to-llvm --reconcile-unrealized-casts |
  mlir-translate-22 --mlir-to-llvmir |
  opt-22 -passes='internalize,default<O3>' -internalize-public-api-list='_mlir_ciface_*' |
  llc-22 -O3 -filetype=obj -relocation-model=pic -o spotter.o

cc -O2 -I. "$here/main.c" spotter.o -lm -o spotter
