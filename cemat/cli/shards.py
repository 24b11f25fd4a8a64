from cemat.cli.console import make_app

app = make_app()
