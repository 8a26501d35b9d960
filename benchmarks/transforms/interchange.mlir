// Puts a unit-stride loop innermost in products and convolutions, so that LLVM can vectorize them.
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %products = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %p = transform.structured.generalize %products : (!transform.any_op) -> !transform.any_op
    transform.structured.interchange %p iterator_interchange = [0, 2, 1] : (!transform.any_op) -> !transform.any_op
    %batches = transform.structured.match ops{["linalg.batch_matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %b = transform.structured.generalize %batches : (!transform.any_op) -> !transform.any_op
    transform.structured.interchange %b iterator_interchange = [0, 1, 3, 2] : (!transform.any_op) -> !transform.any_op
    %convolutions = transform.structured.match ops{["linalg.conv_2d_nchw_fchw"]} in %root : (!transform.any_op) -> !transform.any_op
    %c = transform.structured.generalize %convolutions : (!transform.any_op) -> !transform.any_op
    transform.structured.interchange %c iterator_interchange = [0, 1, 4, 5, 6, 2, 3] : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
