// Two layers, with the weights transposed as frameworks store them, and a sum of each row as a second result.
#each = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>

func.func private @activate(%x: tensor<13x22xf32>, %bias: tensor<22xf32>) -> tensor<13x22xf32> {
  %empty = tensor.empty() : tensor<13x22xf32>
  %y = linalg.generic {indexing_maps = [#each, #column, #each], iterator_types = ["parallel", "parallel"]}
      ins(%x, %bias : tensor<13x22xf32>, tensor<22xf32>) outs(%empty : tensor<13x22xf32>) {
  ^bb0(%value: f32, %offset: f32, %unused: f32):
    %sum = arith.addf %value, %offset : f32
    %result = math.tanh %sum : f32
    linalg.yield %result : f32
  } -> tensor<13x22xf32>
  return %y : tensor<13x22xf32>
}

func.func @main(%x: tensor<13x9xf32>, %w1: tensor<22x9xf32>, %bias: tensor<22xf32>, %w2: tensor<22x7xf32>,
                %start: tensor<13x7xf32>) -> (tensor<13x7xf32>, tensor<13xf32>) {
  %zero = arith.constant 0.0 : f32
  %0 = tensor.empty() : tensor<9x22xf32>
  %weights = linalg.transpose ins(%w1 : tensor<22x9xf32>) outs(%0 : tensor<9x22xf32>) permutation = [1, 0]
  %1 = tensor.empty() : tensor<13x22xf32>
  %2 = linalg.fill ins(%zero : f32) outs(%1 : tensor<13x22xf32>) -> tensor<13x22xf32>
  %3 = linalg.matmul ins(%x, %weights : tensor<13x9xf32>, tensor<9x22xf32>) outs(%2 : tensor<13x22xf32>) -> tensor<13x22xf32>
  %hidden = call @activate(%3, %bias) : (tensor<13x22xf32>, tensor<22xf32>) -> tensor<13x22xf32>
  %y = linalg.matmul ins(%hidden, %w2 : tensor<13x22xf32>, tensor<22x7xf32>) outs(%start : tensor<13x7xf32>) -> tensor<13x7xf32>
  %4 = tensor.empty() : tensor<13xf32>
  %5 = linalg.fill ins(%zero : f32) outs(%4 : tensor<13xf32>) -> tensor<13xf32>
  %sums = linalg.reduce { arith.addf } ins(%y : tensor<13x7xf32>) outs(%5 : tensor<13xf32>) dimensions = [1]
  return %y, %sums : tensor<13x7xf32>, tensor<13xf32>
}
