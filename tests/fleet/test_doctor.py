from tests.fleet.helpers import await_presence, config, invite


def test_the_doctor_examines_a_runner_at_any_time_and_leaves_no_board(new_server, start_runner):
    server, box = new_server(config()).start(), new_server()

    def examined(*flags):
        return {finding["name"] for finding in box.json("doctor", *flags, status=None)["findings"]}

    assert examined() > {"git", "agents", "sandbox"}
    start_runner("--invite", invite(server, "box"), machine=box)
    await_presence(server, "online", "box")
    assert examined() == {"git", "agents", "sandbox"}
    box.stop()
    assert examined("--notify") == {"git", "agents", "sandbox", "runner"}
    assert not (box.home / "state/board.db").exists()
