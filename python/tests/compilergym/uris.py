from common import show
from compiler_gym.datasets import BenchmarkUri

for text in [
    "a-v0/b/c",
    "generator://a-v1/7?x=1&y=2&x=3#top",
    "benchmark://a-v0",
    "file:///tmp/a.bc",
    "a-v0/",
]:
    uri = BenchmarkUri.from_string(text)
    show(
        uri,
        repr(uri),
        uri.scheme,
        uri.dataset,
        uri.path,
        uri.params,
        uri.fragment,
        BenchmarkUri.canonicalize(text),
    )
    show(uri == str(uri), uri.startswith("bench"), uri.endswith("c"), hash(uri) == hash(str(uri)))
show(BenchmarkUri(scheme="s", dataset="d-v0", path="/p", params={"k": ["v"]}))
show(sorted(map(BenchmarkUri.from_string, ["b-v0/a", "a-v0/b"])))
