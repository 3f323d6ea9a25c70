import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ideology_lens.data.download import PublicFile

BODY = b"name,score\nNA,1\n"


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            self.send_response(404 if self.path == "/gone.csv" else 200)
            self.send_header("Content-Length", str(len(BODY) + (100 if self.path == "/cut.csv" else 0)))
            self.end_headers()
            self.wfile.write(BODY)

        def log_message(self, *args):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.asked = []
        httpd.source = lambda name, sha256=None: PublicFile(
            f"http://127.0.0.1:{httpd.server_port}/{name}", "credit", sha256
        )
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


def test_a_file_is_downloaded_once(server, folder):
    source = server.source("table.csv")
    assert source.fetch().read_bytes() == BODY
    assert source.table("name")["name"].tolist() == ["NA"]
    assert server.asked == ["/table.csv"]


def test_the_data_folder_comes_first(server, folder):
    (folder / "table.csv").write_text("mine")
    assert server.source("table.csv").fetch().read_text() == "mine"
    with pytest.warns(UserWarning, match="differs from the published"):
        server.source("table.csv", "0" * 64).fetch()
    assert server.asked == []


@pytest.mark.parametrize("name", ["gone.csv", "cut.csv"])
def test_a_failed_download_says_what_to_put_where_and_leaves_nothing(server, folder, name):
    with pytest.raises(ValueError, match="IDEOLOGY_LENS_DATA") as caught:
        server.source(name).fetch()
    assert str(folder / name) in str(caught.value)
    assert server.source(name).url in str(caught.value)
    assert list((folder.parent / "cache").glob("*")) == []


def test_another_file_under_the_same_name_is_refused(server, folder):
    (folder / "table.csv").write_text("<html>Please sign in</html>")
    with pytest.raises(ValueError, match=r"table\.csv is damaged.*Delete it"):
        server.source("table.csv").table("name")


def test_a_checksum_refuses_other_content_and_mends_a_damaged_copy(server, folder):
    with pytest.raises(ValueError, match="SHA256"):
        server.source("table.csv", "0" * 64).fetch()
    source = server.source("table.csv", hashlib.sha256(BODY).hexdigest())
    source.fetch().write_bytes(BODY[:-3])
    assert source.fetch().read_bytes() == BODY
