"""Run `poolproof probe` as a user does."""

import asyncio
import json
import os
import sys
from types import SimpleNamespace


async def start(out, *arguments, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    env.pop("GITHUB_STEP_SUMMARY", None)
    return await asyncio.create_subprocess_exec(
        *[sys.executable, "-m", "poolproof", "probe", f"--out={out}", *map(str, arguments)],
        env=env | variables,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )


async def run(out, *arguments, **variables):
    process = await start(out, *arguments, **variables)
    said = (await process.communicate())[0].decode()
    assert "Traceback" not in said, said
    return SimpleNamespace(
        code=process.returncode,
        said=said,
        everything=said + "".join(file.read_text() for file in out.iterdir()),
        report=json.loads((out / "report.json").read_text()),
    )
