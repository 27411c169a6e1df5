import re
from urllib.parse import urljoin

from kernelshift_server.web import FILES

LINKS = re.compile(r'(?:<link [^>]*href=|src=|^import [^;]*from )"([^"]+)"', re.MULTILINE)


def test_the_page_needs_no_key_and_loads_each_of_its_files_under_the_policy(make_client):
    client = make_client(api_key="a-key-that-the-page-lacks")
    del client.headers["Authorization"]
    waiting, loaded = ["/"], set()

    while waiting:
        reply = client.get(address := waiting.pop())
        loaded.add(address)
        assert reply.status_code == 200, address
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        assert "unsafe" not in reply.headers["Content-Security-Policy"]
        waiting += {urljoin(address, link) for link in LINKS.findall(reply.text)} - loaded

    shipped = {f"/static/web/{path.relative_to(FILES).as_posix()}" for path in FILES.rglob("*.*")}
    assert loaded - {"/"} == shipped - {"/static/web/index.html"}
