from asrkit.cli.main import run

run()
