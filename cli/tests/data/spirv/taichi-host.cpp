// Runs the graph of saxpy-and-total.tcm, or of a tuned copy, with Taichi's own runtime, and prints y.
#include <fstream>
#include <iostream>
#include <iterator>
#include <taichi/cpp/taichi.hpp>

int main(int, char **argv) {
  std::ifstream file(argv[1], std::ios::binary);
  std::vector<uint8_t> archive(std::istreambuf_iterator<char>(file), {});
  ti::Runtime runtime(TI_ARCH_VULKAN);
  ti::AotModule module = runtime.create_aot_module(archive);
  ti::check_last_error();

  std::vector<float> values = {1, 2, 3, 4};
  auto x = runtime.allocate_ndarray<float>({4}, {}, true), y = runtime.allocate_ndarray<float>({4}, {}, true);
  x.write(values);
  y.write(values);
  ti::ComputeGraph graph = module.get_compute_graph("g");
  graph["a"] = 2.5f;
  graph["x"] = x;
  graph["y"] = y;
  graph.launch();
  // The C API has no way to read what this returns.
  ti::Kernel total = module.get_kernel("total");
  total[0] = x;
  total.launch();
  runtime.wait();
  ti::check_last_error();

  y.read(values);
  std::cout << values[0] << ' ' << values[1] << ' ' << values[2] << ' ' << values[3] << '\n';
}
