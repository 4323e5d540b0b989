// A padded convolution of bytes with a stride, whose rows are then numbered and reversed.
#each = affine_map<(n, w, f) -> (n, w, f)>
#reversed = affine_map<(n, w, f) -> (n, 8 - w, f)>

func.func @quantised(%signal: tensor<2x17x5xi8>, %filter: tensor<3x5x11xi8>) -> tensor<2x9x11xi32> {
  %nothing = arith.constant 0 : i8
  %zero = arith.constant 0 : i32
  %padded = tensor.pad %signal low[0, 1, 0] high[0, 1, 0] {
  ^bb0(%n: index, %w: index, %c: index):
    tensor.yield %nothing : i8
  } : tensor<2x17x5xi8> to tensor<2x19x5xi8>
  %empty = tensor.empty() : tensor<2x9x11xi32>
  %filled = linalg.fill ins(%zero : i32) outs(%empty : tensor<2x9x11xi32>) -> tensor<2x9x11xi32>
  %sums = linalg.conv_1d_nwc_wcf {dilations = dense<1> : tensor<1xi64>, strides = dense<2> : tensor<1xi64>}
      ins(%padded, %filter : tensor<2x19x5xi8>, tensor<3x5x11xi8>) outs(%filled : tensor<2x9x11xi32>) -> tensor<2x9x11xi32>
  %numbered = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%sums : tensor<2x9x11xi32>) outs(%empty : tensor<2x9x11xi32>) {
  ^bb0(%sum: i32, %unused: i32):
    %row = linalg.index 1 : index
    %number = arith.index_cast %row : index to i32
    %result = arith.addi %sum, %number : i32
    linalg.yield %result : i32
  } -> tensor<2x9x11xi32>
  %turned = linalg.generic {indexing_maps = [#reversed, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%numbered : tensor<2x9x11xi32>) outs(%empty : tensor<2x9x11xi32>) {
  ^bb0(%value: i32, %unused: i32):
    linalg.yield %value : i32
  } -> tensor<2x9x11xi32>
  return %turned : tensor<2x9x11xi32>
}
