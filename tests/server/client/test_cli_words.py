import re
from contextlib import closing

from kernelshift_server.auth.service import create_key
from kernelshift_server.platform.db import Database
from kernelshift_server.settings import Settings
from tests.server.keys import KEY
from tests.texts import BAD, GOOD, reviews


def test_mmd_names_the_words_that_moved_to_a_key_that_may_see_data(
    make_server, write, monkeypatch, run_cli, base_settings
):
    files = [write(f"{d}.csv", reviews(domain=d)[0].to_dict("records")) for d in GOOD]
    monkeypatch.setenv("KERNELSHIFT_URL", make_server(api_key=KEY).url)

    _, table = run_cli("mmd", *files).out.split("The words that moved most in 'review'")

    words = {re.split(r"\s\s+", line)[0].split()[-1] for line in table.splitlines()[2:]}
    assert len(words) >= 6
    assert words <= {word for each in (*GOOD.values(), *BAD.values()) for word in each}

    with closing(Database(Settings(**base_settings))) as database, database.transaction() as db:
        key = create_key(db, scopes=["read", "write"], name="tester")
    monkeypatch.setenv("KERNELSHIFT_API_KEY", key)
    shown = run_cli("mmd", *files).out
    assert "has shifted" in shown
    assert "The words" not in shown
