"""Jobs and their steps, on a real runner without a server."""

import asyncio
from typing import Literal

import pytest

from tests.support import need
from tests.support.shell import until_exists
from tilldawn.protocol.jobs import SandboxSpec, StepResult, StepSpec
from tilldawn.protocol.messages import Ack, Hello, ScoreAnswer, ScoreRequest, Stop
from tilldawn.runner import terminal_lock
from tilldawn.runner.steps.agent import AgentResult, RunAgent
from tilldawn.runner.steps.check import Check, CheckResult
from tilldawn.runner.steps.commit import Baseline, Commit, CommitResult
from tilldawn.runner.steps.merge_parents import MergeParents, MergeParentsResult
from tilldawn.runner.steps.score import Score, ScoreResult
from tilldawn.runner.steps.setup import Setup, SetupResult
from tilldawn.runner.steps.step import Step

pytestmark = pytest.mark.anyio


def work(command):
    return Baseline(), RunAgent(command=command, prompt="The task"), Commit(title="Work")


def kinds(ended):
    return [result.kind for result in ended.results]


async def test_each_step_gives_one_typed_result(harness, repo):
    ended = await harness.run(
        Setup(command="true"),
        *work("cat > task; echo Done"),
        Check(command="test -s task"),
        Score(command="echo 7"),
    )
    head = repo.git("rev-parse", "tilldawn/card")
    assert ended.results[2:] == [
        AgentResult(exit_code=0, summary="Done"),
        CommitResult(head=head, changed=True, has_work=True),
        CheckResult(passed=True),
        ScoreResult(commit=head, value=7),
    ]
    assert (ended.outcome, repo.show(head, "task")) == ("finished", "The task")


async def test_a_run_waits_while_its_card_is_open_in_a_terminal(harness):
    with terminal_lock.hold(harness.home, 1):
        stopped = harness.send(harness.job(*work("touch new")))
        await harness.until((harness.home.logs / stopped.log).exists)
        harness.send(Stop(run=stopped.run))
        assert (await harness.ended(stopped)).outcome == "stopped"
        waiting = harness.send(harness.job(*work("touch new")))
        await harness.until((harness.home.logs / waiting.log).exists)
        assert not (harness.home.work / "card").exists()
    assert (await harness.ended(waiting)).last(CommitResult).has_work


async def test_a_failed_setup_ends_the_job_and_a_good_one_runs_once(harness):
    failed = await harness.run(Setup(command="echo it broke; exit 3"), *work("true"))
    assert (failed.outcome, failed.results) == (
        "error",
        [SetupResult(failure="The setup exited with status 3.\nit broke")],
    )
    first, second = [await harness.run(Setup(command="true"), Baseline()) for _ in range(2)]
    assert (kinds(first), kinds(second)) == (["setup", "commit"], ["commit"])


async def test_a_failed_agent_is_committed_but_not_checked(harness):
    ended = await harness.run(*work("touch half; exit 1"), Check(command="true"))
    assert (ended.outcome, ended.last(CommitResult).changed, ended.last(CheckResult).passed) == (
        "error",
        True,
        None,
    )


async def test_a_failed_check_names_its_words_and_is_not_scored(harness):
    ended = await harness.run(*work("true"), Check(command="echo it broke; exit 3"), Score(command="echo 1"))
    assert ended.last(CheckResult).failure == "The check exited with status 3.\nit broke"
    assert ended.all(ScoreResult) == []


async def test_conflict_markers_fail_the_check(harness, repo):
    repo.git("switch", "-qc", "parent")
    parent = repo.commit({"README.md": "theirs\n"})
    repo.git("switch", "-q", "main")
    repo.commit({"README.md": "ours\n"})
    ended = await harness.run(MergeParents(), *work("true"), Check(command=None), merges=[parent])
    assert ended.last(MergeParentsResult).is_done
    assert ended.last(CheckResult).failure == "Conflict markers remain in: README.md"


async def test_a_job_can_have_two_agents(harness, repo):
    ended = await harness.run(
        Baseline(),
        *(RunAgent(command=f"echo {n} | tee -a log", prompt="") for n in (1, 2)),
        Commit(title="Both"),
    )
    assert [result.summary for result in ended.all(AgentResult)] == ["1", "2"]
    assert repo.show("tilldawn/card", "log") == "1\n2"


@pytest.mark.parametrize(("wrap_up", "passed"), [(False, None), (True, True)])
async def test_a_stopped_job_is_committed_and_checked_only_if_it_wraps_up(harness, wrap_up, passed):
    job = harness.send(harness.job(*work("touch begun; sleep 600"), Check(command="true")))
    await harness.until((harness.home.work / "card/begun").exists)
    harness.send(Stop(run=job.run, wrap_up=wrap_up))
    ended = await harness.ended(job)
    assert (ended.outcome, ended.last(CommitResult).changed, ended.last(CheckResult).passed) == (
        "stopped",
        True,
        passed,
    )


async def test_after_a_restart_no_command_runs_twice(harness, repo, tmp_path):
    job = harness.send(harness.job(*work(f"echo once >> log; {until_exists(tmp_path / 'go')}")))
    await harness.until((harness.home.work / "card/log").exists)
    await harness.restart()
    assert [message.runs for message in harness.received if isinstance(message, Hello)] == [[], [job.run]]
    (tmp_path / "go").touch()
    assert repo.show((await harness.ended(job)).last(CommitResult).head, "log") == "once"
    harness.send(Ack(run=job.run))
    assert list(harness.home.runs.iterdir()) == []


async def test_an_agent_gets_a_score_while_it_works(harness):
    job = harness.send(harness.job(*work("echo 5 > n; sleep 600"), Score(command="cat n"), score="cat n"))
    await harness.until(lambda: (file := harness.home.work / "card/n").exists() and file.read_text())
    harness.send(ScoreRequest(run=job.run, request="r"))
    await harness.until(lambda: ScoreAnswer(request="r", text="The score is 5.0.") in harness.received)


async def test_a_disposable_workspace_leaves_nothing(harness, repo):
    setup = Setup(command="mkdir made && touch made/it && chmod 500 made")
    ended = await harness.run(
        setup, Check(command="test -e made/it -a -e README.md"), folder="scratch", disposable=True
    )
    assert ended.last(CheckResult).passed
    assert repo.git("for-each-ref", "--format=%(refname:short)") == "main"
    assert len(repo.git("worktree", "list").splitlines()) == 1
    assert [path.parent.name for path in harness.home.root.rglob("scratch*")] == ["logs"]


async def test_a_sandboxed_job_writes_outside_only_where_granted(harness, tmp_path):
    need("bwrap")
    (outside := tmp_path / "outside").mkdir()
    check = Check(command=f"touch {outside}/file")
    assert "No such file" in (await harness.run(check, sandboxed=True)).last(CheckResult).failure
    assert (await harness.run(check, sandboxed=True, writable=[str(outside)])).last(CheckResult).passed
    missing = await harness.run(check, sandboxed=True, writable=[str(tmp_path / "gone")])
    assert (missing.outcome, missing.results) == ("fatal", [])


async def test_a_strangers_card_gets_the_included_files_only_by_a_grant(harness, repo):
    need("bwrap")
    repo.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    repo.write({".env": "KEY=made-up-value\n"})

    async def sees_them(**options):
        job = harness.job(Check(command="test -e .env"), **options)
        sandbox = SandboxSpec(is_wanted=True, only_granted_hosts=True)
        ended = await harness.ended(harness.send(job.model_copy(update={"sandbox": sandbox})))
        return ended.last(CheckResult).passed

    assert (await sees_them(), await sees_them(included_files=True)) == (False, True)


async def test_checks_under_one_lock_take_turns(harness, tmp_path):
    check = Check(command=f"mkdir {tmp_path}/busy && sleep 0.2 && rmdir {tmp_path}/busy")
    both = await asyncio.gather(*(harness.run(check, folder=name, lock="gpu") for name in "ab"))
    assert [ended.last(CheckResult).passed for ended in both] == [True, True]


async def test_a_new_step_needs_only_its_own_classes(harness, monkeypatch):
    for family in (StepSpec, StepResult):
        monkeypatch.setattr(family, "kinds", dict(family.kinds))

    class LintResult(StepResult):
        kind: Literal["lint"] = "lint"
        output: str = ""

    class Lint(Step):
        kind: Literal["lint"] = "lint"
        command: str

        async def run(self, context):
            return LintResult(output=(await context.shell("lint", self.command)).output)

    assert (await harness.run(Lint(command="cat README.md"))).last(LintResult).output == "hello"


async def test_a_checks_fingerprint_tells_failing_tests_apart_but_not_folders(harness):
    async def fingerprint(test, folder):
        check = Check(command=f'echo "FAILED $PWD/tests/{test} in $(mktemp -u) after $$ ms"; false')
        return (await harness.run(check, folder=folder)).last(CheckResult).fingerprint

    first = await fingerprint("test_cart.py", "one")
    assert first == await fingerprint("test_cart.py", "two")
    assert first != await fingerprint("test_login.py", "one")


@pytest.mark.parametrize(
    ("command", "missing"),
    [("sh -c pytset", "pytset"), ("pytset 2>&-", "a program"), ("pytset; false", None)],
)
async def test_a_check_names_the_program_that_it_lacks(harness, command, missing):
    assert (await harness.run(Check(command=command))).last(CheckResult).missing_program == missing


@pytest.mark.parametrize(("is_fallback", "outcome"), [(True, "denied"), (False, "fatal")])
async def test_a_fallback_that_cannot_run_is_held_instead_of_tripping_the_card(harness, is_fallback, outcome):
    ended = await harness.run(RunAgent(command="exit 127", prompt="", is_fallback=is_fallback))
    assert ended.outcome == outcome


async def test_a_fallback_gets_the_skills_of_other_programs_or_is_told_that_it_lacks_them(harness, repo):
    repo.commit({".claude/skills/deploy/SKILL.md": "Deploy it."})
    ended = await harness.run(RunAgent(command="cat", prompt="", skills=["deploy", "x"], is_fallback=True))
    told = ended.last(AgentResult).summary
    assert ".claude/skills/deploy/SKILL.md" in told and "skill x, which you lack" in told
