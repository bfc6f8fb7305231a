"""Programs that are set up in other ways, and `doctor --agents`."""

from tests.support.agents import PROGRAMS as INSTALLED
from tests.support.agents import says, shell


def test_any_acp_program_needs_only_its_command(server, model, repo, alias):
    env = {name: value for name, value in server.env.items() if name.startswith("COPILOT_")}
    model.script([shell("touch new"), says("Made it.")])
    card = server.add(agent=alias("acp", program="copilot", args=["--acp"], env=env), repo=repo)
    card = server.settled(card, 120)
    assert (card["state"], card["summary"], card["runs"][0]["tokens"]) == ("review", "Made it.", 2500)


def test_a_program_that_does_not_speak_acp_says_why(server, alias):
    card = server.ran(
        server.add(agent=alias("acp", program="sh", args=["-c", "echo No such flag >&2; exit 2"]))
    )
    assert (card["runs"][0]["outcome"], card["runs"][0]["error"]) == ("error", "No such flag")


def test_the_doctor_tries_each_login_and_says_what_that_cost(model, new_server):
    config = f'[agents.good]\nkind = "codex"\nprogram = "{INSTALLED}/codex"\n'
    config += f'[agents.none]\nkind = "claude"\nprogram = "{INSTALLED}/claude"\nenv.ANTHROPIC_API_KEY = ""\n'
    env = model.env | {"PATH": model.env["PATH"].partition(":")[2]}
    machine = new_server(config, env=env, prefix=model.prefix)
    model.script([says("OK")])
    found = {each["name"]: each for each in machine.json("doctor", "--agents", status=1)["findings"]}

    assert (
        found["request good"]["detail"]
        == "It answered in the sandbox, for 1,250 tokens, or $0.0101 (estimated)."
    )
    assert found["request none"]["level"] == "problem" and "login" in found["request none"]["detail"]
    assert "1,250 tokens" in found["cost"]["detail"] and len(model.requests) == 1
    assert list((machine.home / "work").glob("**/doctor-*")) == []
