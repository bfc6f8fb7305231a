"""Which kind of folder a job works in."""

from tilldawn.core.home import Home
from tilldawn.git.process import Git
from tilldawn.protocol.jobs import Job
from tilldawn.runner.workspace.folders import Folder, ScratchFolder
from tilldawn.runner.workspace.git_folder import GitFolder
from tilldawn.runner.workspace.warm_folder import WarmFolder


def folder_for(home: Home, job: Job, git: Git) -> Folder:
    if (source := job.workspace.source) is None:
        return ScratchFolder(home, job)
    return (WarmFolder if job.workspace.is_warm else GitFolder)(home, job, git, source)
