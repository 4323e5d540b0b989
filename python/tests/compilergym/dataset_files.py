import bz2
import functools
import hashlib
import http.server
import tarfile
import threading

from common import SOURCE, folder, raises, show
from compiler_gym import download
from compiler_gym.datasets import FilesDataset, TarDataset, TarDatasetWithManifest
from compiler_gym.errors import DownloadFailed

root, site = folder(), folder()
for name in ["tree/b.c", "tree/a.c", "tree/inner/c.c", "tree/notes.txt"]:
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(SOURCE.format(1))
named = dict(description="", license="", benchmark_file_suffix=".c", site_data_base=site)
files = FilesDataset(dataset_root=root / "tree", name="benchmark://files-v0", **named)
show(files.size, list(files.benchmark_uris()), files.benchmark("files-v0/inner/c"))
raises(LookupError, files.benchmark, "files-v0/notes")

with tarfile.open(root / "all.tar.gz", "w:gz") as tar:
    tar.add(root / "tree", "tree")
(root / "names.bz2").write_bytes(bz2.compress(b"b\ninner/c\n"))
tar_sum, names_sum = (
    hashlib.sha256((root / name).read_bytes()).hexdigest() for name in ["all.tar.gz", "names.bz2"]
)


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=str(root)))
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"http://127.0.0.1:{server.server_port}/"
named.update(tar_urls=[url + "all.tar.gz"], tar_sha256=tar_sum, tar_compression="gz", strip_prefix="tree")
packed = TarDataset(name="benchmark://packed-v0", **named)
show(packed.installed, list(packed.benchmark_uris()), packed.installed, packed.site_data_size_in_bytes > 0)
listed = TarDatasetWithManifest([url + "names.bz2"], names_sum, name="benchmark://listed-v0", **named)
show(
    listed.size,
    list(listed.benchmark_uris()),
    listed.installed,
    listed.benchmark("listed-v0/b"),
    listed.installed,
)
show(len(download(url + "names.bz2")))
raises(DownloadFailed, download, url + "missing", max_retries=1)
raises(DownloadFailed, download, url + "names.bz2", sha256="0" * 64, max_retries=1)
server.shutdown()
