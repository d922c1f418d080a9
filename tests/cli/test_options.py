"""Where a command finds its settings and its store."""

import re


def test_settings_and_their_order(box):
    del box.env["FORKMIND_PORT"]
    assert box.settings().host == "127.0.0.1"
    assert box.settings().port == 4500

    box.configure_user('port = 1\nhost = "localhost"')
    box.configure_project("")
    (box.store / "config.toml").write_bytes("port = 2\r\nmiror_json = true\r\n".encode("utf-16"))
    assert box.settings().host == "localhost"
    assert box.settings().port == 2
    assert "Did you mean `mirror_json`" in box.settings().warnings[0]

    box.configure_project('host = "0.0.0.0"')
    assert box.settings().host == "localhost"
    assert "Ignored `host`" in box.settings().warnings[0]

    box.env["FORKMIND_PORT"] = "3"
    assert box.settings().port == 3

    box.configure_project('mirror_json = "yes"')
    assert re.search(r"config.toml.*mirror_json", box.cli("log", code=2).err)


def test_the_store_is_found_from_below_and_init_makes_a_nearer_one(box):
    del box.env["FORKMIND_DIR"]
    box.cli("init")
    box.dir = box.dir / "inner"
    box.dir.mkdir()
    assert box.settings().store_dir == box.store
    assert box.json("init")["path"] == str(box.dir / ".forkmind")
