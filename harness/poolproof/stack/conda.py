"""A script that installs one conda-forge package: `conda.py SPEC PREFIX`.

It runs apart from the harness because py-rattler can crash the interpreter as that exits.
"""

import asyncio
import os
import sys
from pathlib import Path


async def install(spec: str, prefix: Path) -> None:
    import rattler

    downloads = prefix.parent / "conda"
    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, target_prefix=prefix, cache_dir=downloads / "packages", show_progress=False
    )


if __name__ == "__main__":
    os.umask(0o022)  # another account may have to run these programs
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:
        print(error, flush=True)
        os._exit(1)
    os._exit(0)
