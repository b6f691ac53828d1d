from standfast.cli.main import app

app(prog_name="standfast")
