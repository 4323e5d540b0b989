from common import folder, make, raises, show
from compiler_gym.datasets import Benchmark, Dataset, Datasets


class Sums(Dataset):
    size = 3

    def benchmark_uris(self):
        return (f"{self.name}/{number}" for number in range(self.size))

    def benchmark_from_parsed_uri(self, uri):
        return Benchmark.from_file_contents(uri, f"; {uri.path}\ndefine void @f() {{ ret void }}".encode())

    def _random_benchmark(self, random_state):
        return self.benchmark(f"{self.name}/{random_state.integers(self.size)}")


base = folder()
a = Sums("benchmark://a-v2", "Sums", "MIT", site_data_base=base, references={"x": "y"}, sort_order=1)
b, old = Sums("generator://b-v0", "", ""), Sums("benchmark://old-v0", "", "", deprecated="Gone")
show(
    a,
    a.name,
    a.description,
    a.license,
    a.scheme,
    a.version,
    a.references,
    a.deprecated,
    a.validatable,
    len(a),
)
show(
    a.site_data_path.relative_to(base),
    a.site_data_size_in_bytes,
    a.installed,
    b.has_site_data,
    a == str(a),
    a < b,
)
raises(ValueError, getattr, b, "site_data_path")
raises(NotImplementedError, lambda: list(Dataset("benchmark://c-v0", "", "").benchmark_uris()))
show(list(a), a["a-v2/1"])
datasets = Datasets([a, b, old])
show(
    list(datasets),
    list(datasets.datasets(with_deprecated=True)),
    len(datasets),
    "a-v2" in datasets,
    "z-v0" in datasets,
)
show(
    list(datasets.benchmark_uris()),
    list(datasets.benchmarks())[:2],
    datasets.benchmark("old-v0/2"),
    datasets["a-v2/1"],
)
show(Datasets([a]).random_benchmark(weighted=True) in list(a))
del datasets["a-v2"]
raises(LookupError, datasets.dataset, "a-v2")
raises(LookupError, datasets.benchmark, "a-v2/0")
with make() as env:
    env.datasets["a-v2"] = a
    env.reset(benchmark="a-v2/2")
    show(env.benchmark, env.datasets["benchmark://a-v2"])
