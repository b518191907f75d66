import subprocess


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(
        ["git", "-C", folder, *identity, *arguments], check=True, capture_output=True, text=True
    ).stdout


def commit(folder):
    for words in (["init"], ["add", "."], ["commit", "-m", "base"]):
        git(folder, *words)
