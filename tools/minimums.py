"""Print the oldest release of each dependency that pyproject.toml allows, as requirements for pip."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["cloud"] + extras["cluster"] + extras["graph"]:
    if ">=" not in requirement:
        raise SystemExit(f"pyproject.toml states no minimum for {requirement}")
    print(requirement.replace(">=", "=="))
